import asyncio

from harness.events import Draft
from tests.fake import Call
from tests.harness.undo.trees import agree, bash, edit, turn


async def three_turns(session, fake, repo):
    (repo / "a.txt").write_text("zero\n")
    for old, new in (("zero", "one"), ("one", "two"), ("two", "three")):
        await turn(session, fake, edit("a.txt", old, new), say=f"make it {new}")


async def test_both(session, fake, repo):
    await three_turns(session, fake, repo)
    await agree(session, "/rewind", "2", "both", "yes")
    assert (repo / "a.txt").read_text() == "one\n" and session.frontend.seen(Draft) == [Draft("make it two")]
    await turn(session, fake, say="something else")
    sent = fake.steps[-1]
    assert "make it two" not in sent.text and "Changed since" not in sent.text and sent.extends(fake.steps[1])
    await agree(session, "/redo")
    assert (repo / "a.txt").read_text() == "three\n" and not fake.refused


async def test_conversation_only_tells_the_model_also_after_resume(start, session, fake, repo):
    await three_turns(session, fake, repo)
    await agree(session, "/rewind 2 conversation")
    await session.close()
    await turn(await start(resume=session.id), fake)
    assert (repo / "a.txt").read_text() == "three\n" and "make it two" not in fake.steps[-1].text
    assert "Changed since this point in the conversation: a.txt" in fake.steps[-1].text


async def test_files_only(unattended, fake, repo):
    await three_turns(unattended, fake, repo)
    await unattended.run("/rewind")
    assert "3  make it one" in unattended.frontend.shown
    await unattended.run("/rewind 3 files")
    await turn(unattended, fake)
    assert (repo / "a.txt").read_text() == "zero\n" and not unattended.frontend.seen(Draft)
    assert "make it three" in fake.steps[-1].text and "undid your changes to: a.txt" in fake.steps[-1].text


async def test_kind_20_a_read_after_a_rewind_is_whole(unattended, fake, repo):
    (repo / "a.txt").write_text("the content\n" * 100)
    await turn(unattended, fake, Call("read", path="a.txt"))
    await unattended.run("/rewind 1")
    await turn(unattended, fake, Call("read", path="a.txt"))
    assert [text.count("the content") for text, _ in fake.steps[-1].results] == [100]


async def test_to_a_message_that_steered_a_turn(unattended, fake, repo):
    fake.script(bash("echo 1 > a; until test -e go; do sleep 0.01; done"), bash("echo 2 > a"), "done")
    unattended.submit("first")
    while not (repo / "a").exists():
        await asyncio.sleep(0.01)
    unattended.submit("steer")
    (repo / "go").touch()
    await unattended.turns.wait()
    await unattended.run("/rewind 1")
    await turn(unattended, fake)
    assert (repo / "a").read_text() == "1\n" and len(fake.steps[-1].results) == 1
    assert not fake.refused and not fake.steps[-1].results[0][1]


async def test_to_before_a_checkpoint(unattended, fake, repo):
    await three_turns(unattended, fake, repo)
    await unattended.run("/compact")
    await unattended.run("/rewind 1")
    await turn(unattended, fake)
    assert "Your summary" not in fake.steps[-1].text and fake.steps[-1].extends(fake.steps[3]) and not fake.refused
