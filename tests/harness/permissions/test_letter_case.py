"""Rules and key stores hold for each spelling that the disk takes, and for no other."""

import pytest

from harness.paths import real
from harness.policy.places import Places
from harness.policy.rules import parse_rules
from tests.fake import Call
from tests.harness.permissions.test_sandbox import put, script

DENY = ["read(private/**)", "edit(migrations/**)", "read(caf\u00e9/**)", "edit(*.snap)"]


@pytest.mark.caseless
@pytest.mark.parametrize("mode", ["auto", "unrestricted"])
async def test_deny_rules_hold_for_tools_and_commands(start, call, repo, mode):
    put(repo / "private/n.txt", "private words"), put(repo / "CAFE\u0301/n.txt", "private words")
    session = await start(mode=mode, permissions={"deny": DENY})
    for made in [
        Call("read", path="Private/n.txt"),
        Call("read", path="Caf\u00e9/N.txt"),
        Call("write", path="Migrations/x.txt", content="x"),
        Call("write", path="PAGE.SNAP", content="x"),
        "cd PRIVATE && cat n.txt",
    ]:
        assert "rule denies" in await call(session, made)
    assert "private words" not in await call(session, Call("grep", pattern="priv.te w"))
    assert not (repo / "migrations").exists()


@pytest.mark.caseless
@pytest.mark.needs_reports
async def test_a_script_gets_round_no_guard_by_its_spelling(bubblewrap, start, call, repo, git):
    put(repo / "private/n.txt", "private words"), put(repo / ".env", "private words"), put(repo / "open", "shown")
    config = (repo / ".git/config").read_text()
    session = await start(mode="auto", permissions={"deny": DENY})
    tries = "cat OPEN Private/n.txt .ENV; mkdir Migrations .Claude; echo > .MCP.json; echo x >> .GIT/Config"
    result = await call(session, script(repo, f"{tries}; echo > .Git/HOOKS/pre-commit; echo x > .Env; touch made"))
    assert "shown" in result and "private words" not in result and (repo / "made").exists()
    assert not any((repo / name).exists() for name in ("migrations", ".claude", ".mcp.json", ".git/hooks/pre-commit"))
    assert (repo / ".git/config").read_text() == config and (repo / ".env").read_text() == "private words"
    result = await call(session, "git add made && git commit -m second")
    assert git("log", "-1", "--format=%s") == "second\n", result


def test_key_stores_and_controls_are_known_whether_or_not_they_exist(caseless_folder):
    home = caseless_folder
    put(home / ".ssh/config", "")
    places = Places(home / "project", home)
    assert real(home / ".SSH/Config") == home / ".ssh/config"
    assert all(places.is_secret(real(home / name)) for name in (".SSH/config", ".Aws/config", "library/KEYCHAINS/a"))
    assert places.is_control(real(home / ".GitConfig"))


def test_a_disk_that_minds_case_keeps_spellings_apart(tmp_path):
    put(tmp_path / "private/n.txt", "")
    if (tmp_path / "Private").exists():
        pytest.skip("this disk ignores case")
    put(tmp_path / "Private/n.txt", "")
    assert real(tmp_path / "PRIVATE/n.txt").parent.name == "PRIVATE"
    assert not parse_rules(DENY, tmp_path).match("read", real(tmp_path / "Private/n.txt"))
    assert not Places(tmp_path / "project", tmp_path).is_secret(tmp_path / ".SSH/config")
