"""Jobs as the user sees and manages them."""

import pytest

from harness.events import MetersChanged
from tests.fake import Call
from tests.support import until

SERVER = Call("bash", command="echo listening; sleep 60", background=True)


async def test_a_job_can_be_seen_followed_and_stopped(start, fake):
    session = await start()
    fake.script(SERVER, "Started.", "Noted.")
    await session.run("Serve.")
    handle = session.handle
    await until(lambda: "listening" in handle.job_output(1))
    assert [(row.number, row.running) for row in handle.meters().jobs] == [(1, True)]
    session.frontend.events.clear()
    await handle.stop_job(1)
    assert handle.meters().jobs[0].outcome == "stopped" and session.frontend.seen(MetersChanged)
    await session.run("Go on.")
    assert "The user stopped job 1" in fake.steps[-1].text


async def test_a_running_command_goes_to_the_background_and_loses_its_timeout(start, fake, repo):
    session = await start()
    assert not session.handle.send_to_background()
    fake.script(Call("bash", command="touch began; until [ -e go ]; do sleep 0.02; done; seq 40; exit 3"), "Waiting.")
    session.submit("Build.")
    await until(lambda: (repo / "began").exists() and session.handle.send_to_background())
    await session.turns.wait()
    assert "background, as job 1" in session.frontend.results[0].text
    (repo / "go").touch()
    await until(lambda: not session.handle.meters().jobs[0].running)
    (row,) = session.handle.meters().jobs
    assert (row.outcome, row.failed, row.last_lines.split()[-2:]) == ("exit 3", True, ["39", "40"])
    assert "Job 1 failed (exit 3)" in session.frontend.shown and session.frontend.shown.endswith("39\n40")


@pytest.mark.parametrize("command", ["/new", "/fork"])
async def test_leaving_asks_before_it_ends_jobs(start, fake, command):
    session = await start()
    fake.script(SERVER, "Started.")
    await session.run("Serve.")
    await session.run(command)
    assert "sleep 60" in session.frontend.questions[-1].reason and not session.frontend.switched
    session.frontend.answers = ["yes"]
    await session.run(command)
    assert session.frontend.switched


async def test_a_resumed_model_is_told_once_and_numbers_go_on(start, fake):
    first = await start()
    fake.script(SERVER, "Started.", SERVER, "Again.")
    await first.run("Serve.")
    await first.close()
    second = await start(resume=first.id)
    await second.run("Is it up?")
    assert fake.steps[-1].text.count("these jobs ended with it: 1 (echo listening") == 1
    assert second.frontend.results[-1].text == "Started job 2.\nlistening"
