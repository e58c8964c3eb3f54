"""The user's own skills lie in folders that are otherwise key stores."""

import pytest

from tests.fake import Call


@pytest.mark.parametrize("base", [".claude", ".config/plimsoll"])
@pytest.mark.parametrize("linked", ["", "skills", "skills/forms"])
async def test_a_skills_script_runs_and_secrets_stay_hidden(bubblewrap, start, call, home, base, linked):
    skill = home / base / "skills/forms"
    skill.mkdir(parents=True)
    (skill / "SKILL.md").write_text("---\ndescription: Fills in forms\n---\nRun fill.sh.")
    (skill / "fill.sh").write_text(f"echo filled; cd {skill}; cat .env {home / base}/private; echo x > SKILL.md")
    for secret in (skill / ".env", home / base / "private"):
        secret.write_text("hunter2")
    if linked:
        (home / base / linked).symlink_to((home / base / linked).rename(home / "dotfiles"))
    session = await start(mode="auto")
    result = await call(session, f"sh ~/{base}/skills/forms/fill.sh")
    assert "filled" in result and "hunter2" not in result
    assert "Run fill.sh" in await call(session, Call("read", path=str(skill / "SKILL.md")))
    assert not session.frontend.questions
    assert "refused" in await call(session, Call("read", path=str(skill / ".env")))


async def test_a_deny_rule_still_hides_them(bubblewrap, start, call, home, repo):
    (home / ".claude/skills").mkdir(parents=True)
    (home / ".claude/skills/notes.txt").write_text("hunter2")
    (repo / "look.sh").write_text("cat ~/.claude/skills/notes.txt")
    session = await start(mode="auto", permissions={"deny": ["read(~/.claude)"]})
    assert "No such file" in await call(session, "sh look.sh")
