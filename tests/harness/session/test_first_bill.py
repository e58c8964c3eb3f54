async def test_a_priced_session_is_not_listed_as_free_while_its_first_reply_is_awaited(start, fake):
    session = await start()
    fake.script(lambda request: session.handle.summary().bill)
    await session.run("Hello")
    assert session.handle.summary().last_answer.startswith("$0.0")
