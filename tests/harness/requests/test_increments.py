"""Steps send only what is new where the server holds the rest, and the model sees what the log says either way."""

import asyncio
import dataclasses
import time

import pytest
from msgspec import json

from agent.providers import websocket
from agent.providers.shortcuts import Backoff
from agent.providers.transport import PROTOCOLS, Transport
from harness.requests.presets import PRESETS
from tests.fake import KEY, REFS, Call, Say, Seen
from tests.harness.window.test_fold import folds, survey
from tests.support import plimsoll, until

GPT, CLAUDE = REFS["responses"], REFS["messages"]
THREADS = {"anthropic": {"increments": True}}
both = pytest.mark.parametrize("model", [GPT, CLAUDE])


@pytest.fixture
def at_home(fake, monkeypatch):
    """The fake is each vendor's own host, where the shortcuts are on by default."""
    for name, url in (("anthropic", fake.url), ("openai", f"{fake.url}/v1")):
        monkeypatch.setitem(PRESETS, name, dataclasses.replace(PRESETS[name], home=url))


@pytest.fixture
def begin(start, fake, at_home, monkeypatch):
    """Opens a session with increments. Each answered request must amount to the whole one that the harness built."""
    complete, built = Transport.complete, []

    async def recorded(transport, request, on_delta):
        reply = await complete(transport, request, on_delta)
        built.append(whole := Seen(b"", {}, request.model.dialect, 0, {}))
        whole.read(json.decode(json.encode(PROTOCOLS[request.model.dialect][1](request))))
        return reply

    monkeypatch.setattr(Transport, "complete", recorded)
    yield lambda model=GPT, **flags: start(model=model, endpoints=THREADS, **flags)
    seen = {tuple(request.blocks) for request in fake.requests if request.reply}
    assert {tuple(whole.blocks) for whole in built} <= seen
    assert not fake.refused


async def turn(session, fake, text="Go on."):
    """Three steps. Returns which of them were increments."""
    read = Say("Reading.", [Call("read", path="missing.py")], thinking="Hm.")
    fake.script(read, [Call("grep", pattern="a"), Call("grep", pattern="b")], Say("Done.", thinking="So."))
    assert (await session.run(text)).outcome == "done"
    return continued(fake)[-3:]


def continued(fake):
    return [bool(step.sent.continues) for step in fake.steps]


@both
async def test_each_later_step_sends_only_what_is_new_and_reads_the_cache(begin, fake, model):
    session = await begin(model)
    assert await turn(session, fake, "Keep the harbour log in order. " * 600) == [False, True, True]
    assert await turn(session, fake) == [True, True, True]
    for before, after in zip(fake.steps, fake.steps[1:], strict=False):
        assert after.usage.read >= before.usage.prompt - 20
        assert after.sent.size < 600 < len(after.raw) / 30
    assert fake.connections == 1
    assert all(step.body.get("store") is not True for step in fake.steps)


async def test_anthropic_is_asked_to_hold_nothing_unless_the_user_opts_in(start, fake, at_home):
    assert await turn(await start(), fake) == [False] * 3
    assert all(step.sent.gzip and not step.sent.thread for step in fake.steps)
    assert all(step.sent.size < len(step.raw) / 2 for step in fake.steps)


@both
async def test_a_gateway_gets_whole_plain_requests(start, fake, model):
    await turn(await start(model=model), fake)
    assert [step.sent[2:] for step in fake.steps] == [(False, None, False, None)] * 3
    assert not fake.upgrades


async def test_increments_can_be_turned_off(start, fake, at_home):
    assert await turn(await start(model=GPT, endpoints={"openai": {"increments": False}}), fake) == [False] * 3
    assert not fake.upgrades


@both
@pytest.mark.parametrize("command", ["/compact", "/rewind 2 conversation"])
async def test_a_changed_history_goes_whole(begin, fake, model, command):
    session = await begin(model)
    await turn(session, fake, "Keep the harbour log in order.")
    fake.script("The harbour is in order, " + "".join(f"berth {number} too, " for number in range(2000)))
    await session.run("And the berths?")
    session.frontend.answers.append("yes")
    await session.run(command)
    assert await turn(session, fake) == [False, True, True]
    assert not fake.turned_down


@both
async def test_a_fold_goes_whole_and_costs_no_more_than_without_increments(begin, start, fake, repo, model):
    bills = []
    for opening in (begin, lambda model: start(model=model, endpoints={"openai": {"increments": False}})):
        session, before = await opening(model), fake.bill
        fake.script(*survey(repo), "Read.")
        await session.run("Read them all.")
        assert (await turn(session, fake))[0] is False
        assert folds(session)
        bills.append(fake.bill - before)
        await session.close()
        fake.advance(10_000)
    assert sum(continued(fake)) > 20
    assert bills[0] <= bills[1] * 1.01


@both
async def test_a_resumed_session_begins_whole(begin, start, fake, model):
    session = await begin(model)
    await turn(session, fake)
    await session.close()
    assert await turn(await start(resume="", endpoints=THREADS), fake) == [False, True, True]


@both
async def test_a_side_question_and_a_change_of_effort_leave_the_chain_right(begin, fake, model):
    session = await begin(model, effort="low")
    await turn(session, fake)
    await session.run("/btw why?")
    assert await turn(session, fake) == [True] * 3
    await session.run("/effort high")
    assert (await turn(session, fake))[1:] == [True, True]
    assert [step.effort for step in fake.steps[-4:]] == ["low", "high", "high", "high"]
    assert not fake.turned_down


@both
@pytest.mark.parametrize(
    "odd",
    [Say("Half", stop="length"), Call("read", '{"path": "cut'), Say("", thinking="Only this.")],
    ids=["cut off", "mended call", "thinking alone"],
)
async def test_a_reply_that_the_log_does_not_hold_as_written_is_not_continued(begin, fake, model, odd):
    session = await begin(model)
    fake.script(odd)
    await session.run("Go.")
    await session.run("Again.")
    assert continued(fake)[:2] == [False, False]


@both
async def test_an_interrupted_reply_never_reaches_the_next_turn(begin, fake, model):
    session = await begin(model)
    await turn(session, fake)
    fake.fail("slow", seconds=0.02)
    fake.script(Say("One word after another. " * 40, [Call("bash", command="touch late")]))
    running = asyncio.create_task(session.run("Talk."))
    await until(lambda: len(fake.steps) == 4)
    session.interrupt()
    await running
    assert await turn(session, fake) == [False, True, True]
    assert not any(block.name == "bash" for block in fake.steps[-1].blocks if block.kind == "call")


@both
async def test_subagents_side_by_side_each_have_a_chain(begin, fake, model):
    def respond(request):
        if "You are a subagent" in request.text:
            return "Report." if len(request.results) == 2 else Call("grep", pattern=f"x{len(request.results)}")
        return "Done." if request.results else [Call("task", brief=f"Look at {name}.") for name in "abc"]

    fake.respond = respond
    assert (await (await begin(model)).run("Go.")).outcome == "done"
    assert sorted(continued(fake)) == [False] * 4 + [True] * 7
    assert not fake.turned_down


async def test_an_expired_thread_is_made_again_at_once_and_in_silence(begin, fake):
    session = await begin(CLAUDE)
    await turn(session, fake)
    fake.threads.held.clear()
    assert await turn(session, fake) == [False, True, True]
    assert fake.turned_down == ["thread_not_found"]
    assert len(fake.requests) == 6
    assert not session.frontend.shown


@pytest.mark.parametrize("end", [lambda fake: fake.sockets[0].drop(), lambda fake: fake.advance(3601)])
async def test_a_socket_that_the_server_ended_is_replaced_at_once_and_in_silence(begin, fake, end):
    session = await begin(cache={"refresh": False})
    await turn(session, fake)
    end(fake)
    assert await turn(session, fake) == [False, True, True]
    assert [step.sent.socket for step in fake.steps] == [0, 0, 0, 1, 1, 1]
    assert "etry" not in session.frontend.shown
    await until(lambda: not fake.sockets[0].is_open)


@pytest.mark.parametrize(("model", "lacks"), [(GPT, "sockets"), (CLAUDE, "threads"), (CLAUDE, "gzip")])
async def test_a_shortcut_that_the_network_refuses_is_soon_left_alone(begin, fake, model, lacks):
    fake.lacks = {lacks}
    session = await begin(model)
    for _ in range(7):
        await turn(session, fake)
    assert len(fake.steps) == 21
    assert 0 < fake.upgrades + len(fake.refused) <= 8
    assert not session.frontend.shown
    fake.refused.clear()


async def test_a_socket_that_is_dead_but_not_closed_is_given_up(begin, fake, monkeypatch):
    session = await begin()
    await turn(session, fake)
    fake.sockets[0].is_dead = True
    with monkeypatch.context() as quicker:
        quicker.setattr(websocket, "_SIGN_OF_LIFE_S", 0.3)
        assert (await asyncio.wait_for(session.run("Still there?"), 60)).outcome == "done"
    assert fake.steps[3].sent.socket != 0
    assert "etry" not in session.frontend.shown


async def test_connections_from_before_a_sleep_are_not_used_again(start, fake, monkeypatch):
    session = await start()
    await turn(session, fake)
    monkeypatch.setattr(time, "time", lambda real=time.time: real() + 600)
    await turn(session, fake)
    assert fake.connections == 2


async def test_a_proxy_that_fails_on_gzip_as_if_overloaded_gets_a_plain_retry(start, fake, at_home):
    fake.lacks = {"gzip, with a 502"}
    await turn(await start(retries={"first_wait_s": 0.001}), fake)


@both
async def test_requests_that_would_have_failed_in_any_way_do_not_cost_the_shortcut(begin, fake, model):
    session = await begin(model)
    await turn(session, fake)
    for _ in range(4):
        fake.fail(400, times=None)
        assert (await session.run("More.")).outcome == "failed"
    fake.heal()
    assert await turn(session, fake) == [False, True, True]


def test_steps_that_fail_together_rest_the_shortcut_only_briefly():
    backoff = Backoff()
    assert all(backoff.allows() for _ in range(8))
    for _ in range(8):
        backoff.failed()
    assert [backoff.allows() for _ in range(4)] == [False, False, False, True]


async def test_the_users_own_betas_go_along_with_ours(begin, fake, monkeypatch):
    monkeypatch.setenv("ANTHROPIC_CUSTOM_HEADERS", "Anthropic-Beta: company-2026")
    await turn(await begin(CLAUDE), fake)
    assert {step.headers["anthropic-beta"] for step in fake.steps} == {"company-2026,message-threads-2026-08-12"}


@both
async def test_a_rate_limit_is_not_answered_by_sending_again_at_once(begin, fake, model):
    session = await begin(model, retries={"attempts": 1})
    await turn(session, fake)
    fake.fail(429, times=None, retry_after=0)
    assert "Rate limited" in (await session.run("More.")).message
    assert len(fake.requests) == 4


async def test_the_socket_is_open_before_the_first_message_and_closed_with_the_session(begin, fake):
    session = await begin()
    session.handle.preload()
    await until(lambda: fake.sockets)
    await turn(session, fake)
    assert fake.connections == 1
    await session.run("/new")
    session.frontend.switched[0].handle.preload()
    await until(lambda: len(fake.sockets) == 2)
    await session.connections.close()
    await until(lambda: not any(socket.is_open for socket in fake.sockets))


async def test_a_tls_connection_is_opened_early_with_no_key(start, fake, tmp_path, monkeypatch):
    monkeypatch.setenv("SSL_CERT_FILE", str(fake.use_tls(tmp_path)))
    monkeypatch.setenv("ANTHROPIC_BASE_URL", fake.url.replace("http:", "https:"))
    session = await start()
    session.handle.preload()
    await until(lambda: fake.greetings)
    assert KEY not in str(fake.greetings)
    await turn(session, fake)
    assert fake.connections == 1


def test_the_socket_takes_a_company_proxy_and_its_authority(fake, repo, tmp_path, home):
    (settings := home / ".config/plimsoll/settings.toml").parent.mkdir(parents=True)
    settings.write_text("[endpoints.openai]\nincrements = true\n")
    company = fake.stand_in_for(tmp_path, "models.invalid") | {"OPENAI_BASE_URL": "https://models.invalid/v1"}
    fake.script(Call("grep", pattern="a"), "Through.")
    done = plimsoll("-p", "Go.", "-m", GPT, cwd=repo, env=company)
    assert (done.returncode, done.stdout) == (0, "Through.\n")
    assert continued(fake) == [False, True]
    assert fake.tunnels == ["models.invalid:443"]
    assert fake.steps[0].headers["authorization"] == f"Bearer {KEY}"
