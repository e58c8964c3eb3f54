"""Which backend a machine gets, and what the one with no reports does in their place."""

import os
import socket
import subprocess
import sys

import pytest

from harness.assembly.sandbox_checks import check_commands
from harness.sandbox import sandbox
from harness.sandbox.seatbelt import Seatbelt, SeatbeltCell
from tests.harness.permissions.test_sandbox import put, script
from tests.harness.undo.trees import agree, tree

pytestmark = pytest.mark.usefixtures("bubblewrap")

# As WSL2 does with mirrored networking: a filter that allows all, and whose listener stays open.
UNDER_A_LISTENER = """
import ctypes, os, struct, sys
from harness.sandbox import seccomp, spawner
libc = ctypes.CDLL(None, use_errno=True)
libc.prctl(38, 1, 0, 0, 0)
allow = struct.pack("HBBI", 6, 0, 0, 0x7FFF0000)
[listener] = spawner._install(allow, True, libc, seccomp.SECCOMP_CALL[os.uname().machine])
os.set_inheritable(listener, True)
os.execv(sys.executable, [sys.executable, "-m", "plimsoll", *sys.argv[1:]])
"""


@pytest.mark.parametrize(
    ("launcher", "writes"),
    [(["-m", "plimsoll"], "were seen"), (["-c", UNDER_A_LISTENER], "are not reported")],
    ids=["bare", "listener"],
)
def test_doctors_checks_pass_also_under_an_inherited_listener(repo, home, launcher, writes):
    done = subprocess.run([sys.executable, *launcher, "doctor", "--sandbox"], cwd=repo, capture_output=True, text=True)
    assert done.returncode == 0 and f"its writes {writes}" in done.stdout, done.stdout + done.stderr
    assert done.stdout.count("\nok ") > 20 and not list(home.rglob("log.jsonl"))


async def test_doctors_checks_fail_where_nothing_confines(monkeypatch):
    async def passes(*arguments):
        pass

    async def unconfined(self, layout):
        return SeatbeltCell(lambda *_: [])

    monkeypatch.setattr(sandbox, "BACKENDS", (Seatbelt,))
    monkeypatch.setattr(sandbox, "try_out", passes)
    monkeypatch.setattr(sandbox.Sandbox, "_find", lambda self, name: name)
    monkeypatch.setattr(Seatbelt, "enter", unconfined)
    failed = {finding.check async for finding in check_commands() if finding.status == "failed"}
    files = {"secret file", "denied folder", "link or move", "home folder", "write outside", "git's hooks"}
    assert failed - {"other spelling"} == {*files, "environment", "terminal", "your server", "your process"}


@pytest.mark.skipif(os.getuid() != 0, reason="only root sees into another user's folder")
async def test_a_socket_in_another_users_closed_folder_does_not_remove_the_sandbox(start, call, repo):
    (repo / "theirs").mkdir(0o700)
    with socket.socket(socket.AF_UNIX) as server:
        server.bind(f"{repo}/theirs/s")
        os.chown(repo / "theirs", 65534, 65534)
        session = await start(mode="auto")
        await call(session, "touch made")
    assert (repo / "made").exists() and "no sandbox" not in session.frontend.shown


@pytest.mark.unreported
async def test_with_no_reports_a_failure_gets_the_hint_that_fits(start, call, repo, home, git, monkeypatch):
    put(home / "tools/bin/tool"), put(home / "tools/lib/old")
    monkeypatch.setenv("PATH", f"{home}/tools/bin", prepend=os.pathsep)
    session = await start(mode="auto")
    assert "`(cd ~/tools);`" in await call(session, script(repo, "touch ~/tools/lib/new"))
    assert "only git can write to .git" in await call(session, script(repo, "git commit --allow-empty -m x"))
    assert "Sandbox" not in await call(session, script(repo, "echo /usr/bin/env app.py /api/users; false"))


@pytest.mark.unreported
async def test_with_no_reports_a_new_control_file_is_named_and_all_is_undone(start, call, repo, git):
    session, command = await start(mode="auto"), script(repo, "echo {} > .mcp.json; mv app.py moved.py")
    before = tree(repo)
    await call(session, f"{command} && git add moved.py && git commit -m second")
    assert ".mcp.json is closed to commands, but appeared" in session.frontend.shown
    assert git("log", "-1", "--format=%s") == "second\n" and not session.frontend.questions
    await agree(session, "/undo")
    assert tree(repo) == before and git("log", "-1", "--format=%s") == "first\n"


@pytest.mark.unreported
@pytest.mark.caseless
async def test_with_no_reports_a_disk_that_ignores_case_has_no_sandbox(start, call, repo):
    session = await start(mode="auto")
    assert "refused" in await call(session, script(repo, "touch made")) and not (repo / "made").exists()
    assert "keep the project on the Linux disk" in session.frontend.shown


@pytest.mark.parametrize(
    ("rule", "commits"), [("edit(*.lock)", True), ("read(logs)", True), ("edit(.git/refs)", False)]
)
async def test_a_rule_binds_gits_own_files_only_if_it_names_gits_folder(start, call, repo, git, rule, commits):
    put(repo / "uv.lock", "pinned")
    session = await start(mode="auto", permissions={"deny": [rule]})
    result = await call(session, script(repo, "echo more >> uv.lock"))
    result += await call(session, "git commit --allow-empty -m second")
    assert (git("log", "-1", "--format=%s") == "second\n") == commits, result
    assert ((repo / "uv.lock").read_text() == "pinned") == ("lock" in rule)


@pytest.mark.unreported
async def test_with_no_reports_an_upstream_that_was_not_recorded_is_named_and_takes_one_question(start, call, git):
    session = await start(mode="auto")
    assert "`git branch -u`" in await call(session, "git switch -c feature --track main")
    session.frontend.answers = ["once"]
    assert "Sandbox" not in await call(session, "git branch -u main")
    assert git("config", "branch.feature.merge") == "refs/heads/main\n" and len(session.frontend.questions) == 1
