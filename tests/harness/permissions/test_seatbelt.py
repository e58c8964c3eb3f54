"""The text of the profile, and stand-ins for `sandbox-exec`: nothing here runs the real one."""

import os
from pathlib import Path

import pytest

from harness.paths import worktrees_dir
from harness.policy.places import Places
from harness.policy.rules import Rules
from harness.sandbox import sandbox, seatbelt, trial
from harness.sandbox.installers import pnpm_store
from harness.sandbox.layout import Layout


def test_deeper_paths_come_later_and_never_enter_the_profile_text():
    root = Path('/work/a") (allow default')
    layout = Layout({root / "config/.env": "hide", root: "write"}, watched=[root / ".mcp.json"])
    _, profile, _, *parameters = seatbelt.arguments_for(layout, Path("/scratch"), [5432], root)
    assert "allow default" not in profile and profile.count("(") == profile.count(")")
    paths = [root, root / ".mcp.json", root / "config/.env", root / "config"]
    assert parameters == [f"-DP{number}={path}" for number, path in enumerate(paths)]
    rules = [
        '(allow network-outbound (remote ip "localhost:*"))',
        '(deny network-outbound (remote ip "localhost:5432"))',
        '(allow file-read-data file-write* (subpath (param "P0")))',
        '(deny file-write* (subpath (param "P1")))',
        '(deny file-read-data file-write* (subpath (param "P2")))',
        '(deny file-write-unlink (literal (param "P3")))',
    ]
    assert sorted(rules, key=profile.index) == rules


def test_a_writable_folder_cannot_be_moved_out_from_under_its_rules(repo):
    _, profile, _, *parameters = seatbelt.arguments_for(Layout({repo: "write"}), Path("/s"), [], repo)
    assert profile.endswith('(deny file-write-unlink (literal (param "P1")))') and parameters[1] == f"-DP1={repo}"


def test_only_the_folders_above_the_command_can_be_listed_and_only_its_own_terminal_opens():
    layout = Layout({Path("/Users"): "hide", Path("/Users/me/app"): "write"})
    _, profile, _, *parameters = seatbelt.arguments_for(layout, Path("/s"), [], Path("/Users/me/app"), "/dev/ttys004")
    assert parameters[2:] == ["-DP2=/Users/me", "-DP3=/Users", "-DP4=/dev/ttys004"]
    assert profile.endswith(
        '(allow file-read-data (literal (param "P3")))\n'
        '(allow file-read-data file-write-data file-ioctl (literal (param "P4")))'
    )


async def test_tools_get_caches_of_their_own_but_keep_pnpms_store_and_poetrys_environments(repo, home, monkeypatch):
    async def passes(*arguments):
        pass

    monkeypatch.setattr(sandbox, "BACKENDS", (seatbelt.Seatbelt,))
    monkeypatch.setattr(sandbox, "try_out", passes)
    monkeypatch.setattr(sandbox.Sandbox, "_find", lambda self, name: name)
    monkeypatch.setenv("TMPDIR", str(home))
    box = sandbox.Sandbox(Places(repo, home), Rules(), True, "project", lambda mode: [])
    await box.start()
    env = box.environment({})
    await box.close()
    assert len(env["TMPDIR"]) + len("/pymp-12345678/listener-12345678") <= 103 and not env["TMPDIR"].startswith(
        str(home)
    )
    assert (
        env["pnpm_config_store_dir"] == str(pnpm_store(home, repo)) and "/plimsoll/sandbox/" in env["POETRY_CACHE_DIR"]
    )
    assert "/plimsoll/" not in env["POETRY_VIRTUALENVS_PATH"] and "preferIPv4Stack" in env["JAVA_TOOL_OPTIONS"]


def test_worktrees_avoid_a_path_with_a_space_unless_they_are_there_already(home, monkeypatch):
    monkeypatch.setenv("XDG_DATA_HOME", f"{home}/Application Support")
    assert " " not in str(worktrees_dir())
    (home / "Application Support/plimsoll-worktrees").mkdir(parents=True)
    assert worktrees_dir().parent.name == "Application Support"


RUN = 'while [ "$1" != -- ]; do shift; done; shift; exec "$@"'


@pytest.mark.parametrize(
    ("program", "why"),
    [
        (f'case "$2" in *file-write-unlink*) echo unbound variable >&2; exit 65;; esac; {RUN}', "unbound variable"),
        ("kill -ABRT $$", "a trial command was not confined"),
        (RUN, "a trial command could reach another process's environment; the user's terminal; a hidden file;"),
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
