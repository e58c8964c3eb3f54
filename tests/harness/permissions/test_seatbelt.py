"""The text of the profile, and stand-ins for `sandbox-exec`: nothing here runs the real one."""

import os
from pathlib import Path

import pytest

from harness.sandbox import sandbox, seatbelt, trial
from harness.sandbox.layout import Layout


def test_deeper_paths_come_later_and_never_enter_the_profile_text():
    root = Path('/work/a") (allow default')
    layout = Layout({root / "config/.env": "hide", root: "write"}, watched=[root / ".mcp.json"])
    _, profile, _, *parameters = seatbelt.arguments_for(layout, Path("/scratch"), [5432])
    assert "allow default" not in profile and profile.count("(") == profile.count(")")
    paths = [root, root / ".mcp.json", root / "config/.env", root / "config"]
    assert parameters == [f"-DP{number}={path}" for number, path in enumerate(paths)]
    rules = [
        '(allow network-outbound (remote ip "localhost:*"))',
        '(deny network-outbound (remote ip "localhost:5432"))',
        '(allow file-read* file-write* (subpath (param "P0")))',
        '(deny file-write* (subpath (param "P1")))',
        '(deny file-read-data file-write* (subpath (param "P2")))',
        '(deny file-write-unlink (literal (param "P3")))',
    ]
    assert sorted(rules, key=profile.index) == rules


RUN = 'while [ "$1" != -- ]; do shift; done; shift; exec "$@"'


@pytest.mark.parametrize(
    ("program", "why"),
    [
        (f'case "$2" in *file-write-unlink*) echo unbound variable >&2; exit 65;; esac; {RUN}', "unbound variable"),
        ("kill -ABRT $$", "a trial command was not confined"),
        (RUN, "a trial command was not confined"),
        ("exec /bin/sleep 60", "it did not answer"),
    ],
)
async def test_a_profile_that_does_not_work_means_no_sandbox(start, call, repo, home, monkeypatch, program, why):
    (home / "sandbox-exec").write_text(f"#!/bin/sh\n{program}")
    (home / "sandbox-exec").chmod(0o755)
    monkeypatch.setenv("PATH", f"{home}:{os.environ['PATH']}")
    monkeypatch.setattr(sandbox, "BACKENDS", (seatbelt.Seatbelt,))
    if "sleep" in program:
        monkeypatch.setattr(trial, "TRIAL_S", 0.1)
    session = await start(mode="auto")
    assert "hello" in await call(session, "echo hello")
    assert "refused" in await call(session, "touch made") and not (repo / "made").exists()
    assert f"There is no sandbox: it could not start ({why}" in session.frontend.shown
