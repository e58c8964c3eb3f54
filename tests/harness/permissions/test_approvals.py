from tests.fake import Call


async def test_ask_mode_shows_the_diff_before_an_edit(start, fake, repo):
    session = await start(mode="ask")
    session.frontend.answers = ["once"]
    fake.script(Call("write", path="a.txt", content="hello\n"))
    await session.run("go")
    assert "+hello" in session.frontend.questions[0].body
    assert (repo / "a.txt").read_text() == "hello\n"
