import json
import re

import pytest

from harness.events import Answer
from harness.log.entries import Rewrite
from tests.fake import REFS, Call, Say
from tests.support import plimsoll, until, varied, write_source

COLD = {"cache": {"lifetime": "5m", "refresh": False}}


def survey(repo, count=6, lines=400, tag="f"):
    """Steps that read whole files, and then enough small ones for those to be old."""
    for number in range(count):
        write_source(repo / f"{tag}{number}.py", lines, f"{tag}{number}")
    reads = [Say("", [Call("read", path=f"{tag}{number}.py")], thinking=f"thought {number}") for number in range(count)]
    return [*reads, *(Call("grep", pattern=f"nothing{tag}{number}") for number in range(20))]


def edit(path, old, new):
    return Call("edit", path=path, edits=[{"old": old, "new": new}])


def todo(*items):
    return Call("todo", items=[dict(zip(("text", "status", "conclusion"), item, strict=False)) for item in items])


def folds(session):
    return [rewrite for rewrite in session.frontend.seen(Rewrite) if rewrite.reason == "fold"]


def place_of(text, line):
    """The call that a line of the record says will bring it back."""
    pointer = re.findall(r"olded into (out:\d+)", text[: text.index(line)])[-1]
    offset, limit = re.search(re.escape(line) + r".*? @(\d+)\+(\d+)", text).groups()
    return Call("read", path=pointer, offset=int(offset), limit=int(limit))


@pytest.mark.parametrize("dialect", REFS)
async def test_a_finished_turn_gives_way_to_a_record_with_no_request(start, fake, repo, dialect):
    failing = Call("bash", command="echo 'ValueError: bad tide' >&2; exit 3")
    fake.script(
        *survey(repo), failing, edit("f1.py", "f1_value_30 =", "f1_renamed ="), "It is *renamed*,\n  twice over."
    )
    session = await start(model=REFS[dialect])
    await session.run("Rename it.\n  Never touch the API.")
    assert not folds(session)
    await session.run("And now?")
    before, after = fake.steps[-2:]
    assert {request.purpose for request in fake.requests} == {"step"}
    assert not fake.refused
    assert after.tokens < before.tokens / 3
    said = [(block.role, block.text) for block in after.blocks if block.kind == "text"]
    assert any(role == "user" and "Rename it.\n  Never touch the API." in text for role, text in said)
    assert ("assistant", "It is *renamed*,\n  twice over.") in said
    assert said[-1][1].endswith("And now?")
    for line in ("- read f0.py: 1–400 @", "exit 3, ValueError: bad tide @", "- edit f1.py: +1 −1", "changed: f1.py"):
        assert line in after.text
    assert "f0_value_200 " not in after.text
    assert after.text.count("Workspace ") == 1
    assert "f1_renamed =" in after.text
    assert "f1_value_30 =" not in after.text
    (fold,) = folds(session)
    assert fold.left["file"] > 20_000
    assert fold.after == pytest.approx(after.tokens, rel=0.2)


@pytest.mark.parametrize("dialect", ["messages", "responses"])
async def test_the_cache_and_the_thinking_before_the_fold_point_outlive_each_fold(start, fake, repo, dialect):
    (repo / "AGENTS.md").write_text("Use tabs.")
    session = await start(model=REFS[dialect], **COLD)
    fake.script(Say(varied("A long answer. ", 900), thinking="an early thought"))
    await session.run("What is a tide?")
    read = []
    for tag in "fgh":
        steps = survey(repo, tag=tag)
        fake.script(
            *(lambda request, step=step: fake.advance(100) or step for step in steps), varied(f"Answer {tag}. ", 300)
        )
        first = len(fake.steps)
        await session.run(f"Look at {tag}.")
        read.append(fake.steps[first].usage.read)
    await session.run("Thanks.")
    assert len(folds(session)) == 3
    assert not fake.refused
    assert [block.text for block in fake.steps[-1].blocks if block.kind == "thinking"] == ["an early thought"]
    assert read[1] > fake.steps[0].tokens + 2_000  # the first answer too, though that entry was written long ago
    assert read[2] > read[1] + 300
    assert fake.steps[-1].usage.read > read[2] + 1_000
    assert "Cache miss" not in session.frontend.shown


async def test_the_receipt_prices_the_fold_as_the_provider_bills_it(start, fake, repo):
    fake.script(*survey(repo), edit("f1.py", "f1_value_30 =", "f1_renamed ="))
    session = await start()
    await session.run("go")
    await session.run("on")
    (fold,), (before, after) = folds(session), fake.steps[-2:]
    assert fold.step_saving == pytest.approx((before.tokens - after.tokens) * 0.1 / 1e6, rel=0.1)
    assert fold.dollars == pytest.approx(after.usage.write * (2.5 - 0.1) / 1e6, rel=0.25)


async def test_a_fold_that_would_not_pay_waits_until_the_cache_is_cold(start, fake, repo):
    lines = write_source(repo / "a.py", 800)
    fake.script(Call("read", path="a.py"), Call("bash", command="seq 3000"), "Read.")
    session = await start(**COLD)
    await session.run("go")
    await session.run("Look at " + ", ".join(line[4:-3] for line in lines[::25]))
    assert not folds(session)
    assert fake.steps[-1].extends(fake.steps[-2])
    fake.advance(400)
    await session.run("Look at " + ", ".join(line[4:-3] for line in lines[::25]))
    (fold,) = folds(session)
    assert fold.dollars == 0
    assert lines[650] in fake.steps[-1].text
    assert "\n2999\n" not in fake.steps[-1].text


async def test_a_long_turn_that_outlasts_the_cache_keeps_its_newest_steps_and_its_edits(start, fake, repo):
    reads = survey(repo, 24)[:24]
    wait = Call("grep", pattern="waiting")
    fake.script(
        *reads[:18], edit("f1.py", "f1_value_2 =", "f1_other ="), *reads[18:], lambda _: fake.advance(400) or wait
    )
    session = await start(**COLD)
    await session.run("go")
    before, after = fake.steps[-2:]
    assert before.tokens - after.tokens > 50_000
    assert not fake.refused
    assert "f0_value_200 " not in after.text
    assert "f1_other =" in after.text
    assert all(f"f{number}_value_399 " in after.text for number in range(20, 24))


@pytest.mark.parametrize("how", ["still running", "out of steps"])
async def test_work_in_progress_is_not_folded(start, fake, repo, how):
    fake.script(*survey(repo))
    session = await start(max_steps=20 if how == "out of steps" else None)
    await session.run("go")
    if how == "out of steps":
        await session.run("go on")
    assert not folds(session)
    assert all(after.extends(before) for before, after in zip(fake.steps, fake.steps[1:], strict=False))


async def test_closing_a_to_do_item_folds_its_steps_but_not_the_calls_beside_it(start, fake, repo):
    write_source(repo / "next.py", 300, "next")
    closing = todo(("survey", "done", "Only f3 is wrong."), ("mend f3_part_101", "active"))
    fake.script(
        todo(("survey", "active"), ("mend f3_part_101", "pending")),
        *survey(repo),
        Say("", [closing, Call("read", path="next.py")], thinking="on to the next"),
    )
    session = await start()
    await session.run("go")
    after = fake.steps[-1]
    assert len(folds(session)) == 1
    assert not fake.refused
    assert "next_value_299 " in after.results[-1][0]
    assert "f3_value_110 " in after.text
    assert "f0_value_110 " not in after.text
    assert "[>] mend f3_part_101" in after.text
    fake.script(*survey(repo, tag="g"))
    await session.run("more")
    await session.run("again")
    assert "- Done: survey. Only f3 is wrong." in fake.steps[-1].text


async def test_the_answer_after_the_last_to_do_item_is_written_with_the_work_in_view(start, fake, repo):
    fake.script(todo(("survey", "active")), *survey(repo), todo(("survey", "done")), "The answer.")
    session = await start()
    await session.run("go")
    assert "f0_value_110 " in fake.steps[-1].text
    await session.run("on")
    assert "f0_value_110 " not in fake.steps[-1].text


@pytest.mark.parametrize(
    ("answer", "message"),
    [
        ("Done.", "Why is f2_part_301 so slow?"),
        ("The fault is in `f2_part_301`.", "Fix it."),
        ("See f2.py:310.", "Fix it."),
        ("Done.", "Who sets f2_value_310?"),
    ],
)
async def test_what_the_message_names_or_the_answer_cites_stays_whole(start, fake, repo, answer, message):
    fake.script(*survey(repo), answer)
    session = await start()
    await session.run("go")
    await session.run(message)
    assert folds(session)
    assert "\n".join((repo / "f2.py").read_text().split("\n")[300:325]) in fake.steps[-1].text
    assert "f2_value_110 " not in fake.steps[-1].text


async def test_the_working_set_is_the_file_as_it_now_stands_and_can_be_edited(start, fake, repo):
    fake.script(edit("a.py", "a_value_210 =", "a_edited ="), *survey(repo)[:6])
    lines = write_source(repo / "a.py", 600)
    session = await start()
    await session.run("go")
    (repo / "a.py").write_text("# moved\n" * 100 + (repo / "a.py").read_text().replace("a_value_212 ", "a_by_hand "))
    fake.script(edit("a.py", "a_by_hand =", "a_again ="))
    await session.run("on")
    assert folds(session)
    assert all(text in fake.steps[-2].text for text in (lines[200], "a_edited =", "a_by_hand =", lines[224]))
    assert "a_again =" in (repo / "a.py").read_text()


async def test_a_file_that_has_become_a_link_is_not_followed(start, fake, repo, tmp_path):
    fake.script(*survey(repo))
    session = await start()
    await session.run("go")
    (tmp_path / "private.py").write_text("def f2_part_301():\n    return 'not for the model'\n")
    (repo / "f2.py").unlink()
    (repo / "f2.py").symlink_to(tmp_path / "private.py")
    await session.run("Look at f2_part_301 in f2.py.")
    assert folds(session)
    assert "not for the model" not in fake.steps[-1].text


@pytest.mark.parametrize("mended", [False, True])
async def test_the_latest_failure_stays_until_its_command_passes(start, fake, repo, mended):
    check = Call("bash", command="sh -c 'cat report.txt; test -e mended'")
    (repo / "report.txt").write_text("FAILED test_tide\nexpected 4\ngot 5\n1 failed\n")
    again = [Call("write", path="mended", content="yes"), check] if mended else []
    fake.script(*survey(repo), check, *again)
    session = await start()
    await session.run("go")
    await session.run("on")
    assert folds(session)
    assert ("The latest failure" in fake.steps[-1].text) != mended
    assert mended or "expected 4\ngot 5" in fake.steps[-1].text


async def test_pinned_results_and_the_users_answers_stay(start, fake, repo):
    own_words = "Neither. " + "Keep the old name for the public class. " * 12
    fake.script(Call("ask", question="Which name?", options=["a", "b"]), *survey(repo))
    session = await start()
    session.frontend.answers.append(Answer("own", own_words))
    await session.run("go")
    pinned = next(item for item in session.history.branch.items if item.title == "f0.py")
    session.handle.toggle_pin(pinned.id)
    for tag in "gh":
        fake.script(*survey(repo, 9, tag=tag))
        await session.run("more")
    await session.run("last")
    assert len(folds(session)) >= 2
    assert not fake.refused
    assert fake.steps[-1].results == [(pinned.message.text, False)]
    assert own_words.strip() in fake.steps[-1].text
    assert fake.steps[-1].usage.read > pinned.tokens


async def test_one_call_brings_a_folded_step_back_and_search_finds_it(start, fake, repo):
    fake.script(*survey(repo), Call("bash", command="echo the harbour is $((40 + 2)) fathoms"), *survey(repo, tag="g"))
    session = await start()
    await session.run("go")
    fake.script(
        lambda request: [place_of(request.text, "- read f3.py"), place_of(request.text, "- bash echo")],
        Call("search", query="harbour fathoms"),
    )
    await session.run("on")
    page, output, found = (text for text, _ in fake.steps[-1].results)
    assert "42 fathoms" not in fake.steps[-3].text
    assert (repo / "f3.py").read_text() in page + "\n"
    assert "f4_" not in page
    assert output.endswith("the harbour is 42 fathoms")
    assert "the harbour is 42 fathoms" in found


async def test_resume_fork_and_rewind_work_across_a_fold(start, fake, repo):
    fake.script(*survey(repo), "First answer.")
    session = await start()
    await session.run("go")
    whole = fake.steps[-1]
    await session.run("second")
    folded, items = fake.steps[-1], session.history.branch.items
    assert folds(session)
    await session.close()
    for fork in (True, False):
        again = await start(resume=session.id, fork=fork, fold=False)
        assert again.history.branch.items == items
        fake.script(lambda request: place_of(request.text, "- read f3.py"))
        await again.run("third")
        assert fake.steps[-1].extends(folded)
        assert "f3_value_399 " in fake.steps[-1].results[-1][0]
    again.frontend.interactive = False
    await again.run("/rewind 2 conversation")
    await again.run("another way")
    assert fake.steps[-1].extends(whole)
    assert not fake.refused


async def test_one_setting_turns_it_off(start, fake, repo):
    fake.script(*survey(repo))
    session = await start(fold=False, **COLD)
    await session.run("go")
    fake.advance(400)
    await session.run("on")
    assert fake.steps[-1].extends(fake.steps[-2])


async def test_a_fold_takes_the_place_of_a_checkpoint_when_it_makes_room(start, fake, repo):
    """The second turn is stopped and taken up again, so it is in progress when folding is turned on."""
    fake.script(*survey(repo, 5)[:5], "First.", Call("grep", pattern="begun"))
    session = await start(window=64_000, fold=False)
    await session.run("go")
    await session.close()
    session = await start(resume=session.id, fold=False, max_steps=1)
    await session.run("Next.")
    await session.close()
    fake.script(*survey(repo, 3, tag="g")[:3])
    session = await start(resume=session.id)
    await session.run("Go on.")
    assert "made room" in folds(session)[0].detail
    assert {request.purpose for request in fake.requests} == {"step"}
    assert max(request.tokens for request in fake.steps) <= session.window.line


def test_print_mode_folds_on_continue_and_says_so(fake, repo):
    fake.script(*survey(repo), "First.", "Second.")
    plimsoll("-p", "go", "--model", REFS["messages"], cwd=repo)
    done = plimsoll("-p", "on", "--continue", cwd=repo)
    assert done.stdout == "Second.\n"
    assert re.search(r"fold: \d+(\.\d)?k to ~", done.stderr)
    assert fake.steps[-1].tokens < fake.steps[-2].tokens / 3


@pytest.mark.parametrize("name", ["conf.py", ".env"])
async def test_a_file_that_may_no_longer_be_read_unasked_does_not_come_back(start, fake, repo, name):
    (repo / name).write_text("def load_conf():\n    return 'public'\n")
    fake.script(*survey(repo), Call("read", path=name))
    session = await start()
    session.frontend.answers.append("once")
    await session.run("go")
    await session.close()
    (repo / name).write_text("def load_conf():\n    return 'customer list'\n")
    session = await start(resume=session.id, permissions={"deny": ["read(conf.py)"]})
    await session.run(f"What does load_conf in {name} do?")
    assert folds(session)
    assert "customer list" not in fake.steps[-1].text


@pytest.mark.parametrize("rewrite", ["fold", "checkpoint"])
async def test_a_subagent_keeps_its_instructions(start, fake, repo, home, rewrite):
    (home / ".claude/agents").mkdir(parents=True)
    rules = "Be thorough. " * 60 + "Never edit the tests."
    (home / ".claude/agents/auditor.md").write_text(f"---\nname: auditor\ndescription: Audits.\n---\n{rules}")
    fake.script(Call("task", brief="Audit.", agent="auditor"), *survey(repo)[:6], "A report.", "Done.")
    session = await start(window=32_000 if rewrite == "checkpoint" else None)
    await session.run("go")
    fake.advance(4_000)
    fake.script(Call("task", brief="More.", agent="auditor-1"), "Another.", "Done.")
    await session.run("more")
    assert "f0_value_110 " not in fake.steps[-2].text
    assert fake.steps[-2].text.count(rules) == 1


async def test_a_checkpoint_keeps_what_the_user_said_at_a_question_and_at_a_refusal(start, fake, repo):
    reads = survey(repo)[:6]
    fake.script(Call("ask", question="Which?", options=["a", "b"]), edit("f0.py", "f0_value_2 =", "x ="), *reads)
    session = await start(window=32_000, mode="ask")
    session.frontend.answers += [Answer("own", "Never rename the class."), Answer("no", "Leave f0 alone.")]
    await session.run("go")
    assert "was checkpointed. Next" in fake.steps[-1].text
    assert fake.steps[-1].text.count("Never rename the class.") == 1
    assert fake.steps[-1].text.count("Leave f0 alone.") == 1


async def test_a_nul_in_one_step_leaves_the_others_readable(start, fake, repo):
    fake.script(Call("write", path="nul.txt", content="a\0b"), *survey(repo))
    session = await start()
    await session.run("go")
    fake.script(lambda request: place_of(request.text, "- read f3.py"))
    await session.run("on")
    assert "f3_value_399 " in fake.steps[-1].results[-1][0]


async def test_a_skill_that_the_model_read_stays_whole(start, fake, repo):
    (repo / ".plimsoll/skills/style").mkdir(parents=True)
    rules = "".join(f"## Part {part}\n" + f"House rule {part}: do it properly.\n" * 3 for part in range(90))
    (repo / ".plimsoll/skills/style/SKILL.md").write_text(f"---\nname: style\ndescription: Style.\n---\n{rules}")
    fake.script(Call("read", path=".plimsoll/skills/style/SKILL.md"), *survey(repo), *survey(repo, tag="g"))
    session = await start()
    await session.run("go")
    await session.run("on")
    assert folds(session)
    assert rules.strip() in fake.steps[-1].text


async def test_a_failure_outlasts_commands_that_only_look(start, fake, repo):
    failing = Call("bash", command="sh -c 'echo FAILED test_$((1 + 1)); seq 50; exit 1'")
    looks = [Call("bash", command="ls"), Call("bash", command="head f0.py; grep nothing f0.py")]
    fake.script(*survey(repo), failing, edit("f1.py", "f1_value_30 =", "f1_renamed ="), *looks)
    session = await start()
    await session.run("go")
    await session.run("Mend it.")
    assert folds(session)
    assert "FAILED test_2\n1\n2\n" in fake.steps[-1].text


async def test_what_was_read_for_a_plan_stays_until_it_has_been_carried_out(start, fake, repo):
    fake.script(*survey(repo), "Plan:\n1. Mend one.\n2. Mend the other.", "Carried out.")
    session = await start(mode="plan")
    session.frontend.answers.append("here")
    await session.run("Plan it.")
    await until(lambda: "Carry out" in fake.steps[-1].text)
    await session.turns.wait()
    assert fake.steps[-1].extends(fake.steps[-2])
    await session.run("Thanks.")
    assert folds(session)


async def test_a_plain_word_finds_its_definition_and_no_scraps_of_a_wide_read_stay(start, fake, repo):
    small = "".join(f"def small_{n}():\n    return 'number {n}'\n\n\n" for n in range(150))
    (repo / "a.py").write_text(
        f"{small}def confirm():\n    return 'are you sure'\n\n\n{small.replace('small', 'tiny')}"
    )
    fake.script(Call("read", path="a.py"), *survey(repo)[:8])
    session = await start()
    await session.run("go")
    await session.run("Now make confirm ask twice.")
    assert folds(session)
    assert "are you sure" in fake.steps[-1].text
    assert fake.steps[-1].text.count("return 'number") < 6


async def test_the_record_names_files_that_a_command_changed(start, fake, repo):
    fake.script(*survey(repo), Call("bash", command="echo new > made.txt; sed -i s/north/south/ f4.py"))
    session = await start()
    await session.run("go")
    await session.run("on")
    assert set(re.search("Files changed: (.*)", fake.steps[-1].text)[1].split(", ")) == {"made.txt", "f4.py"}


async def test_the_report_says_what_folds_saved(start, fake, repo):
    bills = {}
    for fold in (False, True):
        fake.script(*survey(repo), "First.", *survey(repo)[6:])
        before, session = fake.bill, await start(fold=fold, **COLD)
        await session.run("go")
        await session.run("on")
        bills[fold] = fake.bill - before
        fake.advance(4_000)
    report = json.loads(plimsoll("report", session.id, "--json", cwd=repo).stdout)
    assert report["saved"]["folds"] == pytest.approx(bills[False] - bills[True], rel=0.15)


async def test_what_a_summary_names_as_the_next_step_comes_before_finished_edits(start, fake, repo):
    def method(owner):
        lines = (f"        self.{owner}_{n} = {n}\n" for n in range(50))
        return f"class {owner}:\n    def __init__(self):\n{''.join(lines)}"

    (repo / "a.py").write_text("\n\n".join(method(f"Kind{letter}") for letter in "ABCDEFGHIJKLMNOPQRSTUVWXYZ"))
    done = "ABCDEFGHIJKLMNOPQRST"
    named = " ".join(f"`Kind{letter}`" for letter in done)
    fake.on_checkpoint = f"## Done\n{named}\n## Next step\nEdit `KindX.__init__` in a.py."
    edits = [edit("a.py", f"Kind{letter}_7 =", f"Kind{letter}_seven =") for letter in done]
    fake.script(*edits, *survey(repo)[:4])
    await (await start(window=32_000)).run("go")
    after = next(step for step in fake.steps if "was checkpointed. Next" in step.text)
    assert method("KindX").strip() in after.text
