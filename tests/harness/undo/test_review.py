import asyncio
import contextlib
import os
import re
import shutil

import pytest

from harness.errors import UserError
from harness.events import Show
from harness.log.entries import Item, TurnEnded
from tests.fake import Call
from tests.harness.undo.trees import LINES, Gate, agree, bash, commit, edit, git, put, turn
from tests.support import SONNET, plimsoll, until


async def counts(session, scope):
    return {diff.path: (diff.added, diff.removed) for diff in await session.handle.changes(scope)}


async def test_the_three_scopes(session, fake, repo):
    commit(repo, {"a": LINES, "b": "b\n", "c": "c\n", "gone": "1\n2\n"})
    put(repo, {"c": "mine\n", "untracked": "mine\n"})
    await turn(session, fake, edit("b", "b", "earlier"))
    gate = Gate(repo)
    fake.script(edit("a", "line 2\n", "agent\n"), bash(f"rm gone; {gate.wait}"))
    interrupted = asyncio.create_task(session.run("task"))
    await until(lambda: gate.is_reached)
    session.interrupt()
    assert (await interrupted).outcome == "interrupted"
    await turn(session, fake, Call("write", path="new", content="1\n2\n3\n"), say="go on")
    await turn(session, fake, say="a question")
    put(repo, {"a": (repo / "a").read_text() + "mine\n", ".git/info/exclude": "__pycache__"})
    task = {"a": (1, 1), "gone": (0, 2), "new": (3, 0)}
    assert await counts(session, "turn") == task and await counts(session, "session") == task | {"b": (1, 1)}
    assert await counts(session, "uncommitted") == task | {"a": (2, 1), "b": (1, 1), "c": (1, 1), "untracked": (1, 0)}
    a, gone, new = await session.handle.changes("turn")
    assert (a.old, a.new, gone.new, new.old) == (LINES + "mine\n", (repo / "a").read_text(), None, None)


async def test_review_and_diff_take_the_same_scopes(session, fake, repo):
    commit(repo, {"a": "1\n", "b": "1\n"})
    git(repo, "branch", "-M", "master")
    await session.run("/diff branch")
    assert "master is on no remote, so `branch` has nothing to compare with" in session.frontend.shown
    git(repo, "branch", "feature")
    commit(repo, {"theirs": "on master since\n"})
    git(repo, "switch", "feature")
    commit(repo, {"a": "2\n", "early": "1\n"})
    await turn(session, fake, Call("write", path="feature", content="1\n"), bash("git add -A; git commit -qm x"))
    await turn(session, fake, edit("b", "1", "2"))
    put(repo, {"mine": "1\n"})
    branch = {"a", "b", "early", "feature", "mine"}
    for scope, title, names in [
        ("turn", "latest turn", {"b"}),
        ("session", "session's work", {"b", "feature"}),
        ("Uncommitted", "uncommitted", {"b", "mine"}),
        ("branch", "since it left master", branch),
        ("master", "since this branch left master", branch),
        ("HEAD~1", "since HEAD~1", {"b", "feature", "mine"}),
        ("master...HEAD~1", "The commits", {"a", "early"}),
        ("master..HEAD~1", "The commits", {"a", "early", "theirs"}),
    ]:
        await session.run(f"/diff {scope}")
        shown = session.frontend.seen(Show)[-1]
        assert title in shown.title and set(re.findall(r"^(\w+): ", shown.text, re.MULTILINE)) == names
        await agree(session, f"/review fast {scope} the locks".replace("session ", ""), "cancel")
        reason = session.frontend.questions[-1].reason
        assert title in reason and f": {len(names)} file" in reason and reason.endswith("Focus: the locks")
    for line in ("/diff mastr", "/review HEAD~9", "/diff --output=x"):
        await session.run(line)
        assert f"no commit {line.split()[1]}" in session.frontend.shown
    with pytest.raises(UserError, match="nothing on disk"):
        await session.handle.revert((await session.handle.changes("master..HEAD"))[0])
    await session.handle.revert((await session.handle.changes("branch"))[0])
    assert (repo / "a").read_text() == "1\n"


@pytest.mark.parametrize(("encoding", "end"), [("utf-8", "\n"), ("utf-8-sig", "\r\n"), ("cp1252", "\r\n")])
async def test_reverting_a_hunk_and_then_the_file(session, fake, repo, encoding, end):
    def saved(text):
        return text.replace("\n", end).encode(encoding)

    (repo / "a").write_bytes(saved(original := LINES.replace("line 9", "déjà vu à côté du café")))
    await turn(session, fake, bash("sed -i 's/line 0/top/; s/line 25/bottom/' a"))
    (shown,) = await session.handle.changes("turn")
    await session.handle.revert(shown, shown.new.replace("top", "line 0"))
    assert (repo / "a").read_bytes() == saved(original.replace("line 25", "bottom"))
    with pytest.raises(UserError, match="has changed since"):
        await session.handle.revert(shown)
    await session.handle.revert(*await session.handle.changes("turn"))
    assert (repo / "a").read_bytes() == saved(original) and not await session.handle.changes("session")
    await turn(session, fake)
    assert "reverted some of the changes to: a" in fake.steps[-1].text and not fake.refused
    await agree(session, "/redo")
    await agree(session, "/undo")
    assert (repo / "a").read_bytes() == saved(original)


async def test_reverting_uncommitted_work_can_be_taken_back(session, repo):
    commit(repo, {".gitattributes": "a eol=crlf filter=x\n", "a": "one\r\n"})
    git(repo, "config", "filter.x.clean", "touch ran; cat")
    put(repo, {"a": "two\r\n", "draft": "mine"})
    a, draft = await session.handle.changes("uncommitted")
    await session.handle.revert(a)
    await session.handle.revert(draft)
    assert (repo / "a").read_bytes() == b"one\r\n" and not (repo / "draft").exists() and not (repo / "ran").exists()
    await agree(session, "/redo")
    assert (repo / "draft").read_text() == "mine"


async def test_a_commands_result_and_the_turns_tally(either, fake, repo):
    commit(repo, {".gitignore": "dist/\n", "a": "1\n2\n", "b": "1\n"})
    build = "mkdir -p dist/x; touch dist/x/{1..30}"
    await turn(either, fake, bash(f"sed -i s/1/one/ a; rm b; printf '\\0' > c; {build}"), edit("a", "2", "two"))
    result = next(item for item in either.frontend.seen(Item) if item.message.result)
    assert result.message.text.endswith("Changed: a, b (deleted), c (new), dist/") and "3 files +1 −2" in result.summary
    assert "--- a/a\n+++ b/a\n@@ -1,2 +1,2 @@\n-1\n+one\n 2\n--- a/b\n+++ /dev/null\n" in result.diff
    assert "+++ b/c\n\\ binary\n" in result.diff and "\\ 30 files that git ignores" in result.diff
    tally = either.frontend.seen(TurnEnded)[-1].tally
    assert (tally.files, tally.added, tally.removed, tally.dollars) == (3, 2, 3, pytest.approx(fake.bill))
    await turn(either, fake, Call("write", path="dist/mine", content="1\n"), bash("echo 1 > dist/report"))
    assert either.frontend.seen(TurnEnded)[-1].tally.files == 1
    await turn(either, fake, bash("touch c; echo 2 > dist/report"))
    assert either.frontend.seen(TurnEnded)[-1].tally is None


async def test_a_review_is_priced_first_and_sees_the_requests_but_not_the_replies(session, fake, repo):
    commit(repo, {"a": "old\n", ".env": "NAME=before\n"})
    await session.run("/review")
    assert "nothing to review" in session.frontend.shown
    put(repo, {".env": "NAME=after\n", "a": "the change\n"})
    fake.script("our conversation")
    await session.run("make it safe")
    await agree(session, "/review locking", "cancel")
    question = session.frontend.questions[-1]
    assert len(fake.steps) == 1 and "2 files" in question.reason
    assert [option.key for option in question.options if "$0.0" in option.detail] == ["standard", "fast", "deep"]
    fake.script("It races.")
    await agree(session, "/review locking", "fast")
    await until(lambda: "It races." in session.frontend.shown)
    sent = fake.steps[-1]
    assert "+the change" in sent.text and "locking" in sent.text and sent.body["model"] != fake.steps[0].body["model"]
    assert "make it safe" in sent.text and "our conversation" not in sent.text and "NAME=" not in sent.text


def test_in_print_mode(fake, repo):
    fake.script(Call("write", path="a", content="new\n"), "done", "No faults.")
    plimsoll("--model", SONNET, "-p", "go", cwd=repo)
    assert "a: created (+1 −0)\n\n--- /dev/null\n+++ b/a\n" in plimsoll("-c", "-p", "/diff", cwd=repo).stdout
    done = plimsoll("-c", "-p", "/review deep", cwd=repo)
    assert "No faults." in done.stdout and "to read it" in done.stderr


@pytest.mark.needs_own_disk
async def test_the_log_names_the_files_that_a_command_changed(either, fake, repo):
    put(repo, {"seen": "one\n", "gone": "one\n"})
    many = "mkdir -p many/inner; cd many/inner; touch $(seq 10000)"
    commands = ["echo two >> seen; rm gone; touch $'odd\\377'", f"({many})", "touch $(seq 200)"]
    await turn(either, fake, Call("read", path="seen"), *map(bash, commands))
    few, nested, flat = (item for item in either.history.branch.items if item.changes)
    assert sorted(os.path.basename(change.path)[:3] for change in few.changes) == ["gon", "odd", "see"]
    assert [change.path for change in nested.changes] == [str(repo / "many")] and len(flat.changes) == 50
    assert few.summary.count("3 files") == 1 and either.history.branch.seen.keys() == {str(repo / "seen")}
    assert either.journal.path.stat().st_size < 100_000


async def test_the_list_of_files_follows_a_folder_that_is_made_again(session, repo):
    put(repo, {"lib/a": ""})
    async with contextlib.aclosing(session.handle.follow_files()) as listings, asyncio.timeout(30):
        await anext(listings), await anext(listings)  # the second comes once it watches
        shutil.rmtree(repo / "lib")
        put(repo, {"lib/a": ""})
        await anext(listings)
        put(repo, {"lib/b": ""})
        assert b"lib/b" in await anext(listings)
