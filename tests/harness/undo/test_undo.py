import asyncio
import os
import random
import stat
import time

import pytest

from tests.fake import Call
from tests.harness.undo.trees import agree, bash, edit, git, tree, turn
from tests.support import Person

LINES = "".join(f"line {number}\n" for number in range(30))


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
    assert tree(repo) == mine and "In conflict: a.txt" in session.frontend.questions[-1].reason
    session.frontend.interactive = False
    await session.run("/undo")
    assert tree(repo) == mine and "nothing was changed" in session.frontend.shown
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


async def test_two_sessions_undo_their_own(start, fake, repo):
    one, two = await start(), await start()
    await turn(one, fake, bash("touch one"))
    await turn(two, fake, bash("touch two"))
    await turn(one, fake, bash("touch again"))
    await agree(one, "/undo")
    await agree(one, "/undo")
    assert os.listdir(repo) == ["two"]


NAMES = ["a", "b", "d", "d/a", "d/e", "d/e/f", "é f", "$'odd\\377\\n'", ".GIT"]
COMMANDS = [
    "rm -rf {0}",
    "mkdir -p {0}",
    "mv {0} {1}",
    "ln -s $RANDOM {0}",
    "rm -rf {0}; ln -s /nowhere {0}",
    "test -L {0} || chmod {mode} {0}",
    "test -L {0} || printf '{data}' >> {0}",
    "rm -rf {0}; printf '{data}' > {0}",
    "cp -a {0} {1}",
]


def random_call(rng):
    first, second = (name if name.startswith("$") else f"'{name}'" for name in rng.sample(NAMES, 2))
    if rng.random() < 0.25:
        path = rng.choice(["a", "d/a", "n/e/w", "text"])
        return rng.choice([Call("write", path=path, content=f"{rng.random()}\n"), edit("text", "start", "start x")])
    data = "".join(rng.choices(["x", "\\r\\n", "\\n", "\\0", "\\377"], k=rng.randrange(8)))
    command = rng.choice(COMMANDS).format(first, second, mode=rng.choice([700, 755, 750]), data=data)
    return bash(f"{command} # {rng.random()}")


@pytest.mark.parametrize("seed", range(6))
async def test_undo_then_redo_is_exact(unattended, fake, repo, seed):
    rng = random.Random(seed)
    (repo / "d/e").mkdir(parents=True)
    for name in ("a", "d/a", "d/e/f", "text"):
        (repo / name).write_bytes(b"start\r\n" + name.encode())
    states = [tree(repo)]
    for _ in range(5):
        await turn(unattended, fake, *(random_call(rng) for _ in range(rng.randrange(1, 6))))
        states += [tree(repo)] if tree(repo) != states[-1] else []
    assert len(states) > 2
    for command, expected in (("/undo", states[-2::-1]), ("/redo", states[1:])):
        for state in expected:
            await unattended.run(command)
            assert tree(repo) == state, unattended.frontend.shown
