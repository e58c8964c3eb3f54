import random
import re

import pytest
from PIL import Image

from harness.events import Answer
from harness.features.memory import read_memory
from harness.log.entries import Item, Rewrite
from harness.project import Project
from harness.requests.summary import HEADINGS
from tests.fake import REFS, Call, Say
from tests.support import Person, until, varied, write_source


def reads(repo, count, lines=330):
    for number in range(count):
        write_source(repo / f"f{number}.py", lines, f"f{number}")
    return [Say("", [Call("read", path=f"f{number}.py")], thinking=f"thought {number}") for number in range(count)]


def rewrites(session):
    return session.frontend.seen(Rewrite)


async def compact(session, focus=""):
    session.frontend.answers.append("yes")
    await session.run(f"/compact {focus}")


@pytest.mark.parametrize("dialect", REFS)
async def test_a_checkpoint_in_mid_turn_reads_the_warm_prefix_and_the_task_goes_on(start, fake, repo, dialect):
    fake.script(*reads(repo, 12), "finished")
    fake.on_checkpoint = "## Next step\nRead on."
    session = await start(model=REFS[dialect], window=32_000)
    assert (await session.run("Never touch the API.")).outcome == "done"
    at = next(index for index, request in enumerate(fake.requests) if request.purpose == "checkpoint")
    before, asking, after = fake.requests[at - 1 : at + 2]
    assert asking.extends(before)
    assert HEADINGS in asking.blocks[-1].text
    assert asking.usage.read >= before.usage.prompt * 0.95
    assert "Never touch the API." in after.text
    assert "Read on." in after.text
    assert not [block for block in after.blocks if block.kind == "thinking" and "thought" in block.text]
    assert after.tokens <= session.window.line * 0.72
    assert not fake.refused
    assert session.frontend.seen(Item)[-1].message.text == "finished"
    receipt = rewrites(session)[0]
    assert receipt.before > session.window.line > receipt.after
    assert receipt.left["file"] > 0
    assert "f0_value_2 " in session.store.file(receipt.archive).read_text()


async def test_code_carries_rules_plan_changes_pointers_and_jobs(start, fake, repo):
    (repo / "AGENTS.md").write_text("Root rule: use tabs.")
    (repo / "sub").mkdir()
    (repo / "sub" / "AGENTS.md").write_text("Nested rule: no globals.")
    plan = [{"text": "old chore", "status": "done"}, {"text": "port the parser", "status": "active"}]
    fake.script(
        [Call("todo", items=plan), Call("write", path="sub/new.py", content="x = 1\n")],
        [Call("bash", command="seq 90000"), Call("bash", command="sleep 300", background=True)],
        *reads(repo, 8),
    )
    session = await start(window=64_000)
    await session.run("Typed rule: be brief.")
    await session.run("/pin Pinned rule: no new dependencies.")
    for number in range(3):
        await compact(session)
        await session.run(f"message {number}")
    text = fake.steps[-1].text
    for carried in ("Root rule: use tabs.", "Nested rule: no globals.", "Typed rule: be brief.", "no new dependencies"):
        assert text.count(carried) == 1
    for carried in ("[>] port the parser", "Files changed: sub/new.py", "Stored: out:1", "sleep 300", "message 0"):
        assert carried in text
    assert "[x] old chore" not in text
    assert len(rewrites(session)) >= 3


@pytest.mark.parametrize(
    "reply",
    [
        "",
        Say("I will not.", stop="refusal"),
        Say("## Request\nhalf a sen", stop="length"),
        Call("bash", command="touch ran"),
    ],
)
async def test_a_useless_summary_falls_back_to_one_made_without_the_model(start, fake, repo, reply):
    fake.script(*reads(repo, 9))
    fake.on_checkpoint = reply
    session = await start(window=32_000)
    assert (await session.run("go")).outcome == "done"
    assert "without one" in rewrites(session)[0].detail
    assert "- read f0.py" in fake.steps[-1].text
    assert "I will not" not in fake.steps[-1].text
    assert "half a sen" not in fake.steps[-1].text
    assert not (repo / "ran").exists()


async def test_an_outage_during_a_checkpoint_keeps_the_history(start, fake, repo):
    fake.script(*reads(repo, 9))
    fake.fail(401, purpose="checkpoint")
    session = await start(window=32_000)
    assert (await session.run("go")).outcome == "failed"
    assert not rewrites(session)
    assert (await session.run("again")).outcome == "done"
    assert rewrites(session)


async def test_an_overflow_adopts_the_stated_limit_and_is_summarised_in_stages(start, fake, repo):
    fake.script(*reads(repo, 12))
    session = await start(fold=False)
    await session.run("go")
    fake.window = 20_000
    fake.on_checkpoint = lambda request: f"stage {len(fake.requests)}"
    assert (await session.run("more")).outcome == "done"
    stages = [request for request in fake.requests if request.purpose == "checkpoint"]
    assert len(stages) > 2
    assert "checkpoint of the history so far" in stages[1].text
    assert all(any(f"f{number}_value_7 " in stage.text for stage in stages) for number in range(11))
    assert session.window.size == 20_000
    assert len(fake.refused) == 1


async def test_a_summary_request_that_overflows_a_known_limit_is_tried_smaller(start, fake, repo):
    fake.window, fake.on_checkpoint = 32_000, "A real summary."
    fake.script(*reads(repo, 6))
    fake.fail("overflow", purpose="checkpoint")
    session = await start(model=REFS["chat"])
    await session.run("go")
    assert not rewrites(session)[0].detail
    assert "A real summary." in fake.steps[-1].text


async def test_the_output_limit_fits_a_server_that_counts_it(start, fake, repo):
    fake.window = 32_000
    fake.script(*reads(repo, 20))
    session = await start(model=REFS["chat"])
    assert (await session.run("go")).outcome == "done"
    assert session.window.size == 32_000
    assert rewrites(session)
    assert not fake.refused


async def test_the_definition_that_the_summary_names_comes_back_whole_as_it_is_now(start, fake, repo):
    lines = write_source(repo / "long.py", 2_000, "long")
    late = Call("bash", command="sed -i s/long_value_1510/changed/ long.py")
    fake.script(Call("read", path="long.py"), late, *reads(repo, 5))
    fake.on_checkpoint = "## Next step\nMend `long_part_1501` in long.py."
    session = await start(window=32_000)
    await session.run("go")
    after = next(request for request in fake.steps if "was checkpointed" in request.text)
    assert "\n".join(lines[1500:1525]).replace("long_value_1510", "changed") in after.text
    assert lines[30] not in after.text


async def test_results_just_asked_for_stay_whole_and_no_older_file_displaces_them(start, fake, repo):
    older = reads(repo, 4, lines=260)
    for name in "xy":
        write_source(repo / f"{name}.py", 280, name)
    fake.script(*older, [Call("read", path="x.py"), Call("read", path="y.py")])
    session = await start(window=32_000)
    await session.run("go")
    assert [rewrite.reason for rewrite in rewrites(session)] == ["checkpoint"]
    assert [text.partition("\n")[2] + "\n" for text, _ in fake.steps[-1].results] == [
        (repo / f"{name}.py").read_text() for name in "xy"
    ]


@pytest.mark.parametrize("files", [0, 1, 4, 8])
async def test_compact_never_grows_the_window(start, fake, repo, files):
    fake.on_checkpoint = varied("A long summary. ", 600)
    fake.script(*reads(repo, files, lines=200))
    session = await start()
    await session.run("Look at " + " ".join(f"f{number}.py" for number in range(files)))
    before = session.window.tokens
    await compact(session)
    assert session.window.tokens <= before
    assert bool(rewrites(session)) != ("would not make the window smaller" in session.frontend.shown)
    assert rewrites(session) or files < 4


async def test_a_plan_that_the_user_accepted_is_carried_with_the_message(start, fake, repo):
    plan = "## Plan\n" + "\n".join(f"{number}. Move the anchor to berth {number * 7}." for number in range(1, 30))
    session = await start(window=32_000)
    session.frontend.answers.append("here")
    fake.script(plan, *reads(repo, 7), "Half is done.", *reads(repo, 9))
    await session.run("/plan Move the anchors.")
    await until(lambda: len(fake.steps) == 9)
    await session.turns.wait()
    await session.run("continue")
    later = [request for request in fake.steps if "was checkpointed" in request.text]
    assert len([rewrite for rewrite in rewrites(session) if rewrite.reason == "checkpoint"]) >= 2
    assert all(request.text.count(plan) == 1 for request in later)
    assert later[-1].text.index(plan) < later[-1].text.index("Carry out the plan.")


async def test_what_was_attached_to_a_message_is_carried_with_it(start, fake, repo):
    (repo / "spec.md").write_text("The anchor must weigh eleven stone.")
    fake.script(*reads(repo, 9))
    session = await start(window=32_000)
    await session.run("Do what @spec.md says.")
    assert rewrites(session)
    assert fake.steps[-1].text.count("eleven stone") == 1


@pytest.mark.parametrize("dialect", ["messages", "responses"])
async def test_too_many_bytes_drop_old_images_and_leave_the_window_its_size(start, fake, repo, dialect):
    for number in range(23):
        Image.frombytes("L", (200, 200), random.Random(number).randbytes(40_000)).save(repo / f"shot{number}.png")
    fake.most_bytes = 1_000_000
    fake.script(*(Call("read", path=f"shot{number}.png") for number in range(23)))
    session = await start(model=REFS[dialect])
    assert (await session.run("go")).outcome == "done"
    assert session.window.size == 200_000
    assert {request.purpose for request in fake.requests} == {"step"}
    images = [block for block in fake.steps[-1].blocks if block.kind == "image"]
    assert 8 < len(images) < 23
    fake.script(Call("read", path=re.search(r"see it again, read (out:\d+)", fake.steps[-1].text)[1]))
    await session.run("Show the first again.")
    first, again = (
        next(b for b in reversed(each.blocks) if b.kind == "image") for each in (fake.steps[1], fake.steps[-1])
    )
    assert again.opaque == first.opaque


async def test_past_their_budget_old_messages_go_by_pointer_but_never_the_first(start, fake):
    session = await start(window=16_000)
    for number in range(40):
        await session.run(f"message {number}: " + "some words about it " * 80)
    text = fake.steps[-1].text
    assert rewrites(session)
    assert "message 0: " in text
    assert "message 39: " in text
    assert "message 1: " not in text
    pointer = text.split("more of the user's messages are in ")[1].split(".")[0]
    assert "message 1: " in session.store.file(pointer).read_text()


async def test_a_reply_bigger_than_the_window_can_keep_goes_by_pointer(start, fake, repo):
    content = "\n".join(write_source(repo / "model.py", 900)) + "\n"
    fake.script(Call("write", path="big.py", content=content), Call("read", path="big.py", limit=30))
    session = await start(window=8_000)
    assert (await session.run("go")).outcome == "done"
    assert (repo / "big.py").read_text() == content
    assert "a_value_29 " in fake.steps[-1].results[-1][0]
    assert max(request.tokens for request in fake.steps) < 8_000


async def test_futile_checkpoints_stop_and_name_the_cause(start, fake, repo):
    session = await start(window=8_000)
    for number in range(4):
        await session.run(f"/pin rule {number} " + "must be kept at all costs " * 190)
    fake.script(*reads(repo, 20))
    ended = await session.run("go")
    assert ended.outcome == "stuck"
    assert "pinned messages" in ended.message
    assert len(rewrites(session)) <= 3


async def test_compact_takes_a_focus_and_the_checkpoint_can_be_corrected(start, fake):
    fake.on_checkpoint = "We chose tabs."
    fake.script(Call("bash", command="seq 900"))
    session = await start()
    await session.run("go")
    await compact(session, "the parser")
    assert "focus on: the parser" in fake.requests[-1].blocks[-1].text
    assert "$" in session.frontend.questions[0].reason
    session.frontend.answers.append(Answer("save", "We chose spaces."))
    await session.run("/checkpoint")
    await session.run("on")
    assert "We chose tabs." in session.frontend.questions[-1].body
    assert "We chose spaces." in fake.steps[-1].text
    assert "We chose tabs." not in fake.steps[-1].text


async def test_flushed_facts_are_on_the_receipt_return_as_notes_and_can_be_undone(start, fake, repo):
    fake.on_checkpoint = "## Request\nGo.\n## Remember\n- Tests run with make check."
    fake.script(Call("bash", command="seq 900"))
    session = await start()
    await session.run("go")
    await compact(session)
    assert rewrites(session)[0].remembered == ("Tests run with make check.",)
    await (await start()).run("new task")
    assert "not instructions.\n- Tests run with make check." in fake.steps[-1].text
    await session.run("/memory undo")
    assert read_memory(Project(session.root)) == ""


async def test_print_mode_writes_no_memory(start, fake, repo):
    fake.on_checkpoint = "Summary.\n## Remember\n- A fact."
    fake.script(Call("bash", command="seq 900"))
    session = await start(person=Person(interactive=False))
    await session.run("go")
    await session.run("/compact")
    assert rewrites(session)
    assert read_memory(Project(repo)) == ""


async def test_the_inspector_adds_up_and_a_dropped_item_stays_readable(start, fake, repo):
    fake.script(*reads(repo, 3))
    session = await start()
    await session.run("go")
    rows = await session.handle.window_rows()
    assert sum(row.tokens for row in rows) == pytest.approx(session.window.tokens, abs=20)
    first, second = (row for row in rows if row.title in ("f0.py", "f1.py"))
    assert first.text == fake.steps[-1].results[0][0]
    assert first.age == 3
    assert first.dollars > second.dollars * 0.9
    quoted = session.handle.drop_quote([first.id])
    session.handle.toggle_pin(second.id)
    receipt = session.handle.drop([first.id])
    assert quoted.after == pytest.approx(receipt.after, abs=60)
    assert quoted.payback_steps > 1
    fake.script(Call("read", path="out:1"))
    await session.run("on")
    assert "f0_value_2 " not in fake.steps[-2].text
    assert "f0_value_2 " in fake.steps[-1].text
    assert not fake.refused


async def test_a_side_question_reads_the_cache_and_stays_out_of_the_history(start, fake):
    fake.on_aside = "It is in a.py."
    session = await start()
    await session.run("go")
    await session.run("/btw where is it?")
    await session.run("on")
    assert fake.requests[1].usage.read > 0
    assert "It is in a.py." in session.frontend.shown
    assert "where is it" not in fake.steps[-1].text
    assert fake.steps[-1].extends(fake.steps[0])
