import asyncio
import os
import stat
import time

import pytest

from harness.events import Answer
from tests.fake import Call
from tests.harness.undo.trees import LINES, agree, bash, edit, git, put, tree, turn
from tests.support import Person


def meanwhile(fake, *steps):
    """Replies, and between them things that the user does while the model thinks."""
    steps = list(steps)

    def respond(request):
        while steps and callable(steps[0]):
            time.sleep(0.05)  # longer than a tick of the file system's clock
            steps.pop(0)()
            time.sleep(0.05)
        return steps.pop(0) if steps else "done"

    fake.respond = respond


async def test_kind_45_a_folder_without_git(session, fake, repo):
    (repo / "a.txt").write_bytes(b"one\r\ntwo")
    (repo / "data.db").write_bytes(b"\0\1\2")
    before = tree(repo)
    await turn(session, fake, edit("a.txt", "two", "2"), Call("write", path="x/y/z", content="z"), bash("rm data.db"))
    after = tree(repo)
    await session.run("/diff")
    assert "+2" in session.frontend.shown and "data.db: deleted" in session.frontend.shown
    await agree(session, "/undo", "cancel")
    assert tree(repo) == after and "+two" in session.frontend.questions[-1].body
    await agree(session, "/undo")
    assert tree(repo) == before
    await turn(session, fake)
    assert "The user undid your changes to: a.txt, data.db, x/y/z" in fake.steps[-1].text
    await agree(session, "/redo")
    assert tree(repo) == after and not fake.refused
    assert stat.S_IMODE((session.folder / "undo").stat().st_mode) == 0o700


async def test_kind_44_the_users_files_stay(session, fake, repo):
    (repo / "a.txt").write_text(LINES)
    meanwhile(
        fake,
        Call("read", path="n.txt"),
        edit("n.txt", "a", "b"),
        bash("touch made"),
        lambda: (repo / "n.txt").write_text("mine"),
        edit("a.txt", "line 2\n", "agent\n"),
        lambda: (repo / "a.txt").write_text((repo / "a.txt").read_text().replace("line 15\n", "during\n")),
        edit("a.txt", "line 8\n", "agent again\n"),
        bash("touch also"),
    )
    await session.run("go")
    (repo / "a.txt").write_text((repo / "a.txt").read_text() + "after\n")
    (repo / "later.txt").write_text("mine too")
    await agree(session, "/undo")
    assert sorted(os.listdir(repo)) == ["a.txt", "later.txt", "n.txt"]
    assert (repo / "a.txt").read_text() == LINES.replace("line 15\n", "during\n") + "after\n"


async def test_a_change_between_turns_is_not_taken_back(session, fake, repo):
    await turn(session, fake, bash("echo old > a"))
    (repo / "a").write_text("the user's\n")
    await turn(session, fake, bash("echo agent > a"))
    await agree(session, "/undo")
    assert (repo / "a").read_text() == "the user's\n"


async def test_a_conflict_stops_it(session, fake, repo):
    (repo / "a.txt").write_text(LINES)
    await turn(session, fake, edit("a.txt", "line 2\n", "agent\n"), bash("touch b"))
    (repo / "a.txt").write_text(LINES.replace("line 2\n", "mine\n"))
    mine = tree(repo)
    await agree(session, "/undo", "yes")
    assert tree(repo) == mine and "cannot be restored safely: a.txt" in session.frontend.questions[-1].reason
    session.frontend.interactive = False
    await session.run("/undo")
    assert tree(repo) == mine and "Nothing was changed" in session.frontend.shown
    session.frontend.interactive = True
    await agree(session, "/undo", "rest")
    assert os.listdir(repo) == ["a.txt"] and "mine" in (repo / "a.txt").read_text()


async def test_a_change_during_the_preview_is_previewed_again(start, fake, repo):
    class Typing(Person):
        async def ask(self, question):
            (repo / "a.txt").write_text(LINES.replace("line 2\n", "agent\n") + "typed\n")
            return await super().ask(question)

    session = await start(person=Typing())
    (repo / "a.txt").write_text(LINES)
    await turn(session, fake, edit("a.txt", "line 2\n", "agent\n"))
    await agree(session, "/undo", "yes", "yes")
    assert (repo / "a.txt").read_text() == LINES + "typed\n"


@pytest.mark.parametrize("command", ["git reset --hard", "git restore .", "git checkout -- .", "git clean -ffdx"])
async def test_kind_46_uncommitted_work_comes_back(start, fake, repo, command):
    unattended = await start(mode="unrestricted", person=Person(interactive=False))  # the other modes ask first
    for folder in (repo, repo / "nested"):
        git(repo, "init", "-q", str(folder))
        (folder / "a.txt").write_text("committed\n")
        git(folder, "add", "a.txt")
        git(folder, "commit", "-m", "first")
        (folder / "a.txt").write_text("dirty\n")
    (repo / ".git/info/exclude").write_text(".env\n")
    (repo / ".env").write_text("KEY=1\n")
    await turn(unattended, fake, bash(command))
    assert (repo / "a.txt").read_text() != "dirty\n" or not (repo / ".env").exists()
    own = tree(repo / ".git")
    await unattended.run("/undo")
    assert [(repo / name).read_text() for name in ("a.txt", "nested/a.txt", ".env")] == ["dirty\n"] * 2 + ["KEY=1\n"]
    assert tree(repo / ".git") == own


async def test_the_users_git_set_up_has_no_effect(unattended, fake, repo, home, monkeypatch):
    (home / ".gitconfig").write_text(f'[core]\nautocrlf = true\n[filter "x"]\nclean = touch {home}/ran\n[broken')
    (repo / ".gitattributes").write_text("* text eol=lf filter=x ident\n")
    for name in ("GIT_DIR", "GIT_OBJECT_DIRECTORY", "GIT_INDEX_FILE", "GIT_WORK_TREE"):
        monkeypatch.setenv(name, str(home / "elsewhere"))
    for number in range(3):
        (repo / f"f{number}").write_bytes(b"$Id$\r\nb\n%d" % number)
    before = tree(repo)
    await turn(unattended, fake, bash("rm f*"))
    await unattended.run("/undo")
    assert tree(repo) == before and not (home / "ran").exists() and not (home / "elsewhere").exists()


@pytest.mark.parametrize("background", [False, True])
async def test_a_subagents_changes_belong_to_the_turn_that_sent_it(session, fake, repo, background):
    (repo / "__pycache__").mkdir()  # undo leaves byte code alone
    child = [
        bash("until test -e __pycache__/go.pyc; do sleep 0.01; done; touch made"),
        Call("write", path="w", content="w"),
    ]
    parent = [bash("touch own"), Call("task", brief="make files", background=background)]

    def respond(request):
        replies = child if "You are a subagent" in request.text else parent
        return replies.pop(0) if replies else "done"

    fake.respond = respond
    if not background:
        (repo / "__pycache__/go.pyc").touch()
    await session.run("go")
    (repo / "__pycache__/go.pyc").touch()
    while "transcript" not in fake.steps[-1].text:
        await asyncio.sleep(0.01)
    await session.turns.wait()
    assert sorted(os.listdir(repo)) == ["__pycache__", "made", "own", "w"]
    await agree(session, "/undo")
    assert os.listdir(repo) == ["__pycache__"]


async def test_unticking_the_old_path_of_a_move_keeps_the_file_at_its_new_one(session, fake, repo):
    put(repo, {"old": "only copy"})
    await turn(session, fake, bash("mv old new; touch other"))
    await agree(session, "/undo", Answer("yes", left_out=("old",)))
    assert (repo / "new").read_text() == "only copy"
    assert not (repo / "other").exists()


async def test_files_are_left_out_in_the_list_or_by_name(session, fake, repo):
    put(repo, {"kept/a": "old", "b c": "old", "d": "old"})
    await turn(session, fake, bash("rm -r kept; echo new | tee 'b c' d; mkdir -p x/y; touch x/y/z x/w"))
    await agree(session, "/undo", Answer("yes", left_out=("kept/a", "x/w")))
    checklist = session.frontend.questions[-1].checklist
    assert [(row.key, row.detail) for row in checklist[:3]] == [
        ("b c", "change back"), ("d", "change back"), ("kept/a", "bring back")
    ]  # fmt: skip
    assert sorted(os.listdir(repo)) == ["b c", "d", "x"] and os.listdir(repo / "x") == ["w"]
    await agree(session, "/redo")
    session.frontend.interactive, before = False, tree(repo)
    for line in ("/undo list", "/undo except bc", "/undo except", "/undo d", "/undo except it's"):
        await session.run(line)
        assert tree(repo) == before
    assert "[x] b c: change back" in session.frontend.shown and "bc is not among" in session.frontend.shown
    await session.run("/undo except 'b c' ./x/")
    assert [(repo / name).read_text() for name in ("b c", "d", "x/y/z")] == ["new\n", "old", ""]


async def test_two_sessions_undo_their_own(start, fake, repo):
    one, two = await start(), await start()
    await turn(one, fake, bash("touch one"))
    await turn(two, fake, bash("touch two"))
    await turn(one, fake, bash("touch again"))
    await agree(one, "/undo")
    await agree(one, "/undo")
    assert os.listdir(repo) == ["two"]


async def test_with_nothing_to_change_nothing_is_asked(session, fake, repo):
    await turn(session, fake, Call("write", path="new", content="x"))
    (repo / "new").unlink()
    await session.run("/undo")
    assert not session.frontend.questions and "like that already" in session.frontend.shown
