"""Only the text of the profile: nothing here runs it."""

from pathlib import Path

from harness.permissions.sandbox.layout import Layout
from harness.permissions.sandbox.seatbelt import Seatbelt


async def test_deeper_paths_come_later_and_never_enter_the_profile_text():
    root = Path('/work/a") (allow default')
    layout = Layout({root / "config/.env": "hide", root: "write"}, absent=[root / ".mcp.json"])
    argv, _ = await Seatbelt({"sandbox-exec": "sandbox-exec"}, Path("/scratch")).wrap(["ls"], root, {}, layout)
    profile = argv[2]
    assert "allow default" not in profile and profile.count("(") == profile.count(")")
    paths = [root, root / ".mcp.json", root / "config/.env", root / "config"]
    assert argv[4:] == [*(f"-DP{number}={path}" for number, path in enumerate(paths)), "--", "ls"]
    rules = [
        '(allow file-read* file-write* (subpath (param "P0")))',
        '(deny file-write* (subpath (param "P1")))',
        '(deny file-read-data file-write* (subpath (param "P2")))',
        '(deny file-write-unlink (literal (param "P3")))',
    ]
    assert sorted(rules, key=profile.index) == rules
