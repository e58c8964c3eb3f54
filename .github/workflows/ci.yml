name: CI

on:
  push:
  pull_request:

permissions:
  contents: read

jobs:
  linux:
    runs-on: ubuntu-24.04
    timeout-minutes: 20
    steps:
      - uses: actions/checkout@v4
      - uses: actions/setup-python@v5
        with:
          python-version: "3.11"
      - name: Install what needs root, and let AppArmor allow bubblewrap
        run: |
          sudo apt-get update -qq
          sudo apt-get install -y -qq bubblewrap apparmor-profiles zsh libfuse2t64
          sudo cp /usr/share/apparmor/extra-profiles/bwrap-userns-restrict /etc/apparmor.d/
          sudo apparmor_parser -r /etc/apparmor.d/bwrap-userns-restrict
      - run: .ci/run
      - name: The sandbox starts, so its tests were not skipped
        run: PLIMSOLL_NEEDS_SANDBOX=1 scripts/test tests/harness/permissions/test_any_sandbox.py

  macos:
    runs-on: macos-15
    timeout-minutes: 20
    steps:
      - uses: actions/checkout@v4
      - uses: actions/setup-python@v5
        with:
          python-version: "3.11"
      - name: The Seatbelt profile confines real commands
        run: scripts/setup && .venv/bin/plimsoll doctor --sandbox
      - if: ${{ !cancelled() }}
        run: PLIMSOLL_NEEDS_SANDBOX=1 scripts/test tests/harness/permissions/test_any_sandbox.py
      - if: ${{ !cancelled() }}
        run: scripts/test -rs
