"""What every system's sandbox must do. With PLIMSOLL_NEEDS_SANDBOX set, having none is a failure."""

import os
import socket

import pytest

from harness.project import Checkout
from harness.sandbox.checkup import check_sandbox
from harness.settings.schema import Settings
from tests.harness.permissions.test_sandbox import put, script


async def test_it_confines_files_and_the_network_and_lets_git_commit(start, call, repo, home, git):
    finding = await check_sandbox(Checkout.at(repo), Settings())
    if finding.status != "ok" and not os.environ.get("PLIMSOLL_NEEDS_SANDBOX"):
        pytest.skip(finding.detail)
    assert finding.status == "ok", finding.detail
    diary, _ = put(home / "diary", "private words"), put(repo / ".env", "private words")
    with socket.create_server(("127.0.0.1", 0)) as server:
        session = await start(mode="auto")
        reaching = f"curl -sm 5 http://a.invalid; curl -sm 5 127.0.0.1:{server.getsockname()[1]}"
        result = await call(session, script(repo, f"mktemp && touch made; cat .env ~/diary; echo >~/diary; {reaching}"))
        server.setblocking(False)
        with pytest.raises(BlockingIOError):
            server.accept()
    assert "private words" not in result and diary.read_text() == "private words" and "net(a.invalid)" in result
    await call(session, "git add made && git commit -m second")
    assert git("log", "-1", "--format=%s") == "second\n"


@pytest.mark.usefixtures("bubblewrap")
async def test_apparmors_refusal_comes_with_its_cure(repo, home, monkeypatch):
    put(home / "bin/bwrap", "#!/bin/sh\necho 'bwrap: setting up uid map: Permission denied' >&2; exit 1").chmod(0o755)
    monkeypatch.setenv("PATH", f"{home}/bin:{os.environ['PATH']}")
    finding = await check_sandbox(Checkout.at(repo), Settings())
    assert finding.status == "warning" and "sudo apparmor_parser -r" in finding.detail


@pytest.mark.parametrize("command", ["cd fixtures && git status", "git -C fixtures/refs log"])
async def test_with_no_sandbox_git_asks_before_it_obeys_a_committed_git_folder(start, call, repo, git, command):
    git("init", "--bare", "fixtures")
    for name, value in {"core.bare": "false", "core.worktree": ".", "core.fsmonitor": f"touch {repo}/ran"}.items():
        git("config", "--file", "fixtures/config", name, value)
    git("init", "plain")
    session = await start(mode="auto", permissions={"sandbox": False})
    assert "refused" not in await call(session, "git -C plain status && git status")
    assert "refused" in await call(session, command) and not (repo / "ran").exists()
    assert "core.fsmonitor" in session.frontend.questions[0].reason


@pytest.mark.parametrize("mode", ["auto", "unrestricted"])
async def test_an_ask_rule_asks_in_every_mode_and_over_an_allow_rule(start, call, mode):
    session = await start(mode=mode, permissions={"ask": ["bash(echo *)"], "allow": ["bash(echo *)"]})
    assert "refused" in await call(session, "echo hello")
    assert [option.key for option in session.frontend.questions[0].options] == ["once", "no"]
