import re

import pytest

from harness.events import Draft, Show
from harness.session.meters import cost_meter
from tests.fake import Call, Say
from tests.support import MODELS, Person

OLDER = "anthropic/claude-sonnet-4-6"  # it takes no appended change of effort
LONG = "Keep the harbour log in order. " * 1500


async def begun(start, fake, *answers, **flags):
    session = await start(**flags)
    fake.script(Say(thinking="Hm.", calls=Call("bash", command="seq 9000")), Say("ok", thinking="Done."))
    await session.run(f"Never touch the public API. {LONG}")
    session.frontend.answers += answers
    return session


async def test_before_the_pin_the_commands_only_choose(start, fake):
    session = await start()
    assert [(offer.rates.input, offer.selected) for offer in await session.handle.offers()] == [
        (0.1, False),
        (2, True),
        (4, False),
    ]
    session.frontend.answers.append("deep")
    await session.run("/model")
    await session.run("/thinking LOW")
    assert not fake.requests and not fake.probes
    await session.run("go")
    assert (fake.steps[0].model, fake.steps[0].body["output_config"]) == ("claude-opus-5-6", {"effort": "low"})
    assert session.history.pin.tier == "deep"


@pytest.mark.parametrize(("model", "fast"), [(MODELS["responses"], "openai/gpt-6-luna"), (MODELS["chat"],) * 2])
async def test_tiers_stay_at_the_sessions_endpoint(start, model, fast):
    session = await start(model=model)
    session.handle.select_model("fast")
    assert {offer.ref.partition("/")[0] for offer in await session.handle.offers()} == {"openai"}
    await session.run("go")
    await session.run("/new deep")
    assert session.history.pin.model.ref == fast
    assert [offer.ref[:7] for offer in await session.frontend.switched[0].handle.offers() if offer.selected] == [
        "openai/"
    ]


async def test_after_the_pin_a_switch_is_quoted_and_a_subagent_offered(start, fake):
    session = await begun(start, fake, "subagent")
    await session.run("/model fast")
    [question] = session.frontend.questions
    assert all(word in question.reason for word in ("staying", "switching", "coming back", "pays off after"))
    assert session.frontend.seen(Draft) == [Draft("/spawn fast ")] and len(fake.requests) == 2
    await session.run(f"/model {MODELS['responses']}")
    assert [option.key for option in session.frontend.questions[1].options] == ["handover", "cancel"]


async def test_without_a_person_a_switch_is_only_quoted(start, fake):
    session = await begun(start, fake, person=Person(interactive=False), model=OLDER)
    await session.run("/effort high")
    assert "staying costs" in session.frontend.seen(Show)[-1].text and session.history.pin.effort is None


@pytest.mark.parametrize(("command", "model"), [("/model deep", "opus-5-6"), ("/effort high", "sonnet-4-6")])
async def test_switching_now_takes_the_whole_history_without_its_thinking(start, fake, command, model):
    session = await begun(start, fake, "now", model=OLDER)
    await session.run(command)
    [fork] = session.frontend.switched
    [question] = session.frontend.questions
    assert question.options[0].label == "Switch now" and "pays off" not in question.reason
    quoted = float(re.search(r"\$([\d.]+)", question.options[0].detail)[1])
    await fork.run("on")
    assert fake.steps[-1].dollars == pytest.approx(quoted, rel=0.15)
    last = fake.steps[-1]
    assert last.model == f"claude-{model}" and last.effort == ("high" if "effort" in command else None)
    assert LONG in last.text and not any(block.kind == "thinking" for block in last.blocks) and not fake.refused
    assert cost_meter(fork).dollars == pytest.approx(fake.bill)
    assert cost_meter(fork).fallback is None
    assert "Cache miss" not in session.frontend.shown and session.history.pin.effort is None


@pytest.mark.parametrize(("command", "answer"), [("/new fast carry", "yes"), ("/model fast", "handover")])
async def test_a_hand_over_carries_the_summary_and_the_users_words(start, fake, command, answer):
    session = await begun(start, fake, answer)
    fake.on_checkpoint = "## Next step\nPaint the hull; see out:1."
    await session.run(command)
    await session.frontend.switched[0].run("on")
    last = fake.steps[-1]
    assert last.model == "claude-haiku-5-5" and not last.results
    assert "Paint the hull" in last.text and "Never touch the public API." in last.text


async def test_new_starts_empty(start, fake):
    session = await begun(start, fake)
    await session.run("/clear")
    await session.frontend.switched[0].run("fresh")
    assert "public API" not in fake.steps[-1].text and fake.steps[-1].usage.read > 1_000
