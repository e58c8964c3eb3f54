"""One repository is one project, from any of its folders and worktrees."""

import hashlib
import json
import shutil
from pathlib import Path

import pytest

from harness.errors import UserError
from harness.project import Checkout, Project
from harness.session.saved import list_sessions
from harness.settings.configuration import Configuration
from tests.fake import Call
from tests.harness.extensions.helpers import configure, put, results, trust_all
from tests.harness.worktrees.repositories import git
from tests.support import Person

FORMAT_1 = Path(__file__).parents[1] / "log/format_1"


@pytest.fixture(params=["subfolder", "worktree"])
def elsewhere(request, repo):
    if request.param == "subfolder":
        return repo / "app"
    git(repo, "worktree", "add", "-q", "../other")
    return repo.with_name("other")


async def test_the_top_gives_settings_trust_servers_skills_and_memory(start, fake, repo, elsewhere):
    hooks = '[[hooks]]\nevent = "stop"\ncommand = "touch stopped"\n'
    put(repo / ".plimsoll/settings.toml", f'[permissions]\ndeny = ["read(app/private/**)"]\n{hooks}')
    skill = put(repo / ".claude/skills/ship/SKILL.md", "Ship it gently.")
    configure(repo / ".mcp.json", tracker={"command": "./server"})
    put(Project(repo).memory_file, "- An old fact")
    trust_all(repo)
    top = Checkout.at(elsewhere).top
    denied = {put(folder / "app/private/key.txt", "text") for folder in (top, repo)}
    session = await start(root=elsewhere)
    answers = await results(session, fake, *(Call("read", path=str(path)) for path in (skill, *denied)))
    assert "gently" in answers[0][0] and all("rule denies" in text for text, _ in answers[1:])
    assert not session.frontend.questions and all(word in fake.steps[0].text for word in ("tracker", "An old fact"))
    assert (top / "stopped").exists() and [each.id for each in list_sessions(Project(repo))] == [session.id]


async def test_always_allow_in_a_subfolder_means_that_subfolder_from_the_top(start, fake, repo):
    (person := Person()).answers.append("always")
    await results(await start(root=repo / "app", mode="ask", person=person), fake, Call("write", path="a", content=""))
    assert Configuration(Checkout.at(repo)).settings({}).permissions.allow == ("edit(app/**/**)",)


async def test_what_format_1_stored_for_a_folder_stays_reachable(start, fake, repo, elsewhere):
    old, config = Project(elsewhere).folder, {".plimsoll/settings.toml": b"max_steps = 7\n"}
    put(elsewhere / ".plimsoll/settings.toml", config[".plimsoll/settings.toml"])
    put(old / "trusted", hashlib.sha256(repr(sorted(config.items())).encode()).hexdigest())
    put(old / "settings.toml", '[permissions]\nallow = ["bash(make *)"]\n')
    put(old / "memory.md", "- Kept from before")
    put(old / "prompts.jsonl", '"an old prompt"\n')
    put(Project(repo).memory_file, "- Of the top")
    log = shutil.copytree(FORMAT_1, old / "sessions/20270101-0a0b0c0d") / "log.jsonl"
    header, rest = log.read_text().split("\n", 1)
    log.write_text(json.dumps(json.loads(header) | {"root": str(elsewhere)}) + "\n" + rest)
    assert [each.title for each in list_sessions(Project(repo))] == ["Sample"]
    for fork in (True, False):
        session = await start(root=elsewhere, resume="", fork=fork)
        assert session.folder.parents[1] == old  # beside the snapshots that its undo needs
        assert (session.settings.max_steps, session.settings.permissions.allow) == (7, ("bash(make *)",))
        await session.close()
    assert Project(repo).memory_file.read_text() == "- Kept from before\n- Of the top\n"
    assert (Project(repo).folder / "prompts.jsonl").read_text() == '"an old prompt"\n'


async def test_a_session_goes_on_where_it_began_and_continue_keeps_to_this_folder(start, repo, elsewhere):
    first = await start(root=elsewhere)
    await first.run("go")
    await first.close()
    (repo / "sibling").mkdir()
    for folder in (repo, repo / "sibling"):
        with pytest.raises(UserError, match=f"no saved session.*--resume {first.id}"):
            await start(root=folder, resume="")
    assert (await start(resume=first.id)).root == elsewhere


def test_a_folder_cannot_claim_another_repository_and_a_home_is_no_project(repo, home, tmp_path):
    git(repo, "worktree", "add", "-q", "../other")
    put(tmp_path / "unpacked/.git", (tmp_path / "other/.git").read_text())
    git(home, "init", "-q")
    for folder in (tmp_path / "unpacked", home / "notes"):
        assert Checkout.at(folder).project.root == folder
