import asyncio
import socket
import threading
import time

import pytest

from agent.events import CallBegan
from agent.tool import Output
from harness.events import Show
from harness.log.entries import Charge, Item
from harness.session.meters import read_meters
from tests.fake import REFS, Call, Say
from tests.support import Person, until, varied, write_source


def is_child(request):
    return "You are a subagent" in request.text


def children(fake):
    return [request for request in fake.steps if is_child(request)]


def cast(fake, parent, child):
    """The parent follows a script; each subagent is a function of its request."""
    replies = iter(parent)
    fake.respond = lambda request: child(request) if is_child(request) else next(replies, "done")


async def test_three_readers_of_100k_tokens_barely_grow_the_parent(start, fake, repo):
    for number in range(9):
        write_source(repo / f"f{number}.py", 1_000, f"f{number}")
    together = threading.Barrier(3, timeout=60)

    def child(request):
        count = len(request.results)
        if count == 1:
            together.wait()
        return Call("read", path=f"f{count}.py") if count < 7 else "Found it in f3.py:7. " * 40

    cast(fake, [[Call("task", brief=f"Read part {number}.") for number in range(3)]], child)
    session = await start()
    await session.run("Secret of the parent.")
    before, after = (request for request in fake.steps if not is_child(request))
    assert sorted(request.tokens for request in children(fake))[-3] > 100_000
    assert after.tokens - before.tokens < 3_000
    assert after.usage.read == before.usage.prompt
    assert not any("Secret of the parent" in request.text or "task" in request.tools for request in children(fake))
    firsts = [request for request in children(fake) if not request.results]
    assert [request.usage.read > 1_000 for request in firsts] == [False, True, True]
    assert read_meters(session).cost.dollars == pytest.approx(fake.bill)
    assert not fake.refused
    assert not [charge for charge in session.frontend.seen(Charge) if charge.miss]
    assert [row.tokens > 100_000 and not row.running for row in read_meters(session).agents] == [True] * 3


async def test_explore_is_fast_read_only_and_has_the_rules_and_pointers(start, fake, repo):
    (repo / "AGENTS.md").write_text("House rule.")
    calls = [Call("read", path="out:1", offset=777, limit=1), Call("write", path="x", content="x")]
    parent = [Call("bash", command="seq 90000"), Call("task", brief="Look in out:1.", agent="explore")]
    cast(fake, parent, lambda request: varied("word ", 9_000) if request.results else calls)
    session = await start()
    await session.run("go")
    last = children(fake)[-1]
    assert last.model == "claude-haiku-5-5"
    assert "House rule." in last.text
    assert "Stored: out:1" in last.text
    assert last.results[0][0].endswith("\n777")
    assert last.results[1][1]
    assert not (repo / "x").exists()
    report = fake.steps[-1].results[-1][0]
    assert fake.steps[-1].tokens - fake.steps[1].tokens < 2_400
    assert "\n777" in session.store.file(report.split("transcript ")[1].rstrip("]")).read_text()


async def test_a_subagent_reads_in_full_what_its_parent_has_in_view(start, fake, repo):
    lines = write_source(repo / "a.py", 100)
    read = Call("read", path="a.py")
    cast(fake, [read, Call("task", brief="Read it.")], lambda request: "ok" if request.results else read)
    await (await start()).run("go")
    assert children(fake)[-1].results[0][0].split("\n")[1:] == lines


async def test_a_follow_up_extends_the_subagents_history_after_a_restart(start, fake):
    cast(
        fake,
        [Call("task", brief="First."), "ok", Call("task", brief="Second.", agent="general-1")],
        lambda _: "Report.",
    )
    session = await start()
    await session.run("go")
    await session.close()
    await (await start(resume="")).run("on")
    first, second = children(fake)
    assert second.extends(first)
    assert second.blocks[-1].text == "Second."


@pytest.mark.parametrize(("answers", "allowed", "runs"), [([], [], False), (["yes"], [], True), ([], ["deep"], True)])
async def test_a_dearer_tier_needs_approval(start, fake, answers, allowed, runs):
    cast(fake, [Call("task", brief="Think.", tier="deep")], lambda _: "Report.")
    session = await start(agents={"allow_models": allowed})
    session.frontend.answers += answers
    await session.run("go")
    assert [request.model for request in children(fake)] == ["claude-opus-5-6"] * runs


async def test_a_local_sessions_subagents_stay_local_and_run_one_by_one(start, fake, repo):
    (repo / ".claude" / "agents").mkdir(parents=True)
    (repo / ".claude" / "agents" / "far.md").write_text(f"---\nname: far\nmodel: {REFS['messages']}\n---\nGo far.")
    tasks = [
        Call("task", brief="One.", agent="explore"),
        Call("task", brief="Two."),
        Call("task", brief="x", agent="far"),
    ]
    cast(fake, [tasks], lambda request: "Report." if len(request.results) > 2 else Call("grep", pattern="a"))
    session = await start(model=REFS["chat"], person=Person(interactive=False))
    await session.run("go")
    assert ["One." in request.text for request in children(fake)] in (
        [True] * 4 + [False] * 4,
        [False] * 4 + [True] * 4,
    )
    assert {request.dialect for request in fake.requests} == {"chat"}
    assert "another provider" in session.frontend.shown


async def test_a_claude_agent_file_gives_its_instructions_model_and_tools(start, fake, repo):
    (repo / ".claude" / "agents").mkdir(parents=True)
    front = "name: tester\ndescription: Runs the tests\ntools: Read, Grep, Glob\nmodel: haiku"
    (repo / ".claude" / "agents" / "tester.md").write_text(f"---\n{front}\n---\nBe thorough.")
    parent = [Call("task", brief="Test.", agent="tester")]
    cast(fake, parent, lambda request: "ok" if request.results else Call("bash", command="touch ran"))
    await (await start()).run("go")
    last = children(fake)[-1]
    assert "- tester: Runs the tests" in fake.steps[0].text
    assert "Be thorough." not in fake.steps[0].text
    assert last.model == "claude-haiku-5-5"
    assert "Be thorough." in last.text
    assert "may not use bash" in last.results[0][0]
    assert not (repo / "ran").exists()


async def test_only_one_subagent_writes_at_a_time(start, fake, repo):
    def child(request):
        name = "a" if "Be a." in request.text else "b"
        return "ok" if len(request.results) == 3 else Call("bash", command=f"echo {name} >> log; sleep 0.05")

    cast(fake, [[Call("task", brief="Be a."), Call("task", brief="Be b.")]], child)
    await (await start()).run("go")
    assert "".join((repo / "log").read_text().split()) in ("aaabbb", "bbbaaa")


async def test_approvals_carry_the_subagents_name_and_its_parents_mode(start, fake, repo):
    write = Call("write", path="x", content="x")
    cast(fake, [Call("task", brief="Write.")], lambda request: "ok" if request.results else write)
    session = await start(mode="ask")
    await session.run("go")
    assert [question.agent for question in session.frontend.questions] == ["general-1"]
    assert not (repo / "x").exists()


async def test_an_interrupted_subagent_returns_what_it_had(start, fake, repo):
    steps = [Call("bash", command="echo clue"), Call("bash", command="touch waiting; sleep 300")]
    cast(fake, [Call("task", brief="Dig.")], lambda request: steps[len(request.results)])
    session = await start()
    session.submit("go")
    await until((repo / "waiting").exists)
    session.interrupt()
    await session.turns.wait()
    await session.run("on")
    report, is_error = fake.steps[-1].results[0]
    assert is_error
    assert "ended early" in report
    assert "echo clue" in report
    assert "transcript out:" in report


async def test_a_subagent_stops_at_its_own_cap(start, fake, repo):
    cast(fake, [Call("task", brief="Dig.")], lambda request: Call("bash", command=f"seq {len(request.results) + 3000}"))
    session = await start(agents={"max_cost": 0.1}, person=Person(interactive=False))
    assert (await session.run("go")).outcome == "done"
    assert 0 < sum(request.dollars for request in children(fake)) <= 0.1
    assert "ended early" in fake.steps[-1].results[0][0]


@pytest.mark.parametrize("interactive", [True, False])
async def test_a_background_report_arrives_once_with_no_polling(start, fake, repo, interactive):
    wait = Call("bash", command="sleep 0.5")
    cast(fake, [Call("task", brief="Dig.", background=True)], lambda request: "Gold." if request.results else wait)
    session = await start(person=Person(interactive))
    await session.run("go")
    await until(lambda: "Gold." in fake.steps[-1].text and not session.turns.busy)
    assert len(fake.steps) - len(children(fake)) == 3
    assert fake.steps[-1].text.count("Gold.") == 1


async def test_the_user_spawns_and_stops_subagents(start, fake, repo):
    cast(fake, [], lambda request: Call("bash", command="sleep 300") if "Wait." in request.text else "All sound.")
    session = await start()
    await session.run("/spawn deep review: Check the design.")
    await until(lambda: "All sound." in session.frontend.shown)
    assert children(fake)[0].model == "claude-opus-5-6"
    assert not session.frontend.questions
    assert len(fake.steps) == 1
    session.submit("/spawn Wait.")
    await until(lambda: len(fake.steps) == 2)
    await session.run("/agents stop all")
    await until(lambda: len([item for item in session.frontend.seen(Item) if item.source == "report"]) == 2)
    await session.run("So?")
    assert "All sound." in fake.steps[-1].text
    assert "ended early" in fake.steps[-1].text
    assert not session.frontend.seen(CallBegan)


async def test_long_reports_that_end_together_each_arrive_once(start, fake):
    session = await start()
    await session.run("go")
    for name in ("one", "two"):
        session.inbox.add("report", Output(f"{name} " * 9_000), name)
    await asyncio.gather(session.inbox.deliver_notes(), session.inbox.deliver_notes())
    assert [item.title for item in session.frontend.seen(Item) if item.source == "report"] == ["one", "two"]


async def test_a_waiting_report_neither_passes_the_step_limit_nor_is_lost(start, fake):
    async def report_is_in(invocation):
        if invocation.tool.name == "todo":
            released.set()
            await until(lambda: session.inbox.notes)

    released = threading.Event()
    parent = [Call("task", brief="Dig.", background=True), Call("todo", items=[])]
    cast(fake, parent, lambda request: released.wait(60) and "Gold.")
    session = await start(max_steps=2, person=Person(interactive=False))
    session.seams.before_call.append(report_is_in)
    assert (await session.run("go")).outcome == "max_steps"
    assert len(fake.steps) == 3
    await session.close()
    await (await start(resume="")).run("on")
    assert fake.steps[-1].text.count("Gold.") == 1


async def test_a_background_subagent_that_cannot_start_says_so(start, fake, repo, request):
    (repo / ".claude" / "agents").mkdir(parents=True)
    (repo / ".claude" / "agents" / "far.md").write_text("---\nname: far\nmodel: nowhere/x\n---\nGo far.")
    unused = socket.socket()
    request.addfinalizer(unused.close)
    unused.bind(("127.0.0.1", 0))
    nowhere = {"base_url": f"http://127.0.0.1:{unused.getsockname()[1]}/v1"}
    cast(fake, [Call("task", brief="Dig.", agent="far", background=True)], lambda request: "ok")
    session = await start(endpoints={"nowhere": nowhere}, agents={"allow_models": ["nowhere/x"]})
    await session.run("go")
    await until(lambda: "far-1 failed" in fake.steps[-1].text)
    assert "Cannot reach" in fake.steps[-1].text
    assert not fake.refused


async def test_a_subagent_starts_after_the_changes_before_it(start, fake):
    calls = [Call("bash", command="sleep 0.3; echo agreed > spec"), Call("task", brief="Read the spec.")]
    cast(fake, [calls], lambda request: "ok" if request.results else Call("read", path="spec"))
    await (await start()).run("go")
    assert "agreed" in children(fake)[-1].results[0][0]


async def test_a_report_that_the_output_limit_cut_is_whole_and_a_fork_can_follow_it_up(start, fake):
    replies = iter([Say("Half, ", stop="length"), "and half.", "More."])
    parent = [Call("task", brief="First."), "ok", Call("task", brief="Second.", agent="general-1")]
    cast(fake, parent, lambda request: next(replies))
    await (await start()).run("go")
    assert fake.steps[-1].results[0][0].startswith("Half, and half.")
    await (await start(resume="", fork=True)).run("on")
    assert children(fake)[-1].extends(children(fake)[-2])


async def test_a_long_list_of_changed_files_stays_within_the_reports_budget(start, fake):
    writes = [Call("write", path=f"a_rather_long_name_{number:04}.txt", content="x") for number in range(60)]
    cast(fake, [Call("task", brief="Write.")], lambda request: "Written." if request.results else writes)
    session = await start(budgets={"report": {"tokens": 300}})
    await session.run("go")
    report = next(item for item in session.frontend.seen(Item) if item.source == "report")
    assert report.tokens < 350
    assert "Written." in report.message.text
    assert "transcript out:" in report.message.text


async def test_in_a_script_a_late_report_counts_towards_the_same_turns_steps(start, fake):
    async def report_is_in():
        released.set()
        await until(lambda: session.inbox.notes or "Gold." in fake.steps[-1].text)
        return False

    released = threading.Event()
    cast(fake, [Call("task", brief="Dig.", background=True)], lambda request: released.wait(60) and "Gold.")
    session = await start(max_steps=2, person=Person(interactive=False))
    session.seams.before_stop.insert(0, report_is_in)
    assert (await session.run("go")).outcome == "max_steps"
    assert len(fake.steps) - len(children(fake)) == 2


async def test_a_spawned_subagent_that_fails_is_an_error(start, fake):
    fake.fail(401)
    session = await start(person=Person(interactive=False))
    await session.run("/spawn Look.")
    assert session.frontend.seen(Show)[-1].level == "error"


async def test_eight_subagents_with_long_replies_stay_under_the_cap(start, fake):
    tasks = [Call("task", brief=f"Part {number}.") for number in range(8)]
    cast(fake, [tasks], lambda request: varied("word ", min(6000, request.body["max_tokens"] - 1)))
    session = await start(max_cost=0.25, agents={"parallel": 8}, person=Person(interactive=False))
    await session.run("go")
    assert len(children(fake)) > 1
    assert 0.15 < fake.bill <= 0.25


async def test_requests_that_do_not_fit_side_by_side_take_turns_uncut(start, fake):
    cast(fake, [[Call("task", brief=f"Part {number}.") for number in range(4)]], lambda request: "Found.")
    session = await start(max_cost=1.0, person=Person(interactive=False))
    assert (await session.run("go")).outcome == "done"
    assert [request.body["max_tokens"] for request in children(fake)] == [fake.steps[0].body["max_tokens"]] * 4


async def test_a_parent_and_its_background_subagent_both_keep_their_change(start, fake, repo):
    (repo / "list.txt").write_text("start\n")
    slowly = Call("bash", command='old=$(cat list.txt); touch began; sleep 1; echo "$old child" > list.txt')

    def parent():
        yield Call("task", brief="Add.", background=True)
        while not (repo / "began").exists():
            time.sleep(0.01)
        yield Call("edit", path="list.txt", edits=[{"old": "start", "new": "parent start"}])

    cast(fake, parent(), lambda request: "Added." if request.results else slowly)
    session = await start(person=Person(interactive=False))
    await session.run("go")
    assert (repo / "list.txt").read_text() == "parent start child\n"
