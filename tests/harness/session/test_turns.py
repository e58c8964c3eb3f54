import asyncio
import os
import shutil

import pytest

from agent.events import CallBegan, CallOutput, TextDelta
from harness.errors import UserError
from harness.events import Idle
from harness.log.entries import Item, Pin, Rewrite
from harness.log.file import read_log
from harness.session.meters import read_meters
from tests.fake import KEY, REFS, Call, Say
from tests.support import until, varied


@pytest.mark.parametrize("dialect", REFS)
async def test_a_task_runs_and_resumes_on_the_same_prefix(start, fake, repo, dialect):
    (repo / "calc.py").write_text("def add(a, b):\n    return a - b\n")
    edit = Call("edit", path="calc.py", edits=[{"old": "a - b", "new": "a + b"}])
    fake.script(Say("Looking.", [Call("read", path="calc.py")], "hm"), Say("", [edit], "so"), "Fixed.")
    session = await start(model=REFS[dialect])
    assert (await session.run("Fix it.")).outcome == "done"
    assert (repo / "calc.py").read_text().endswith("a + b\n")
    assert "".join(delta.text for delta in session.frontend.seen(TextDelta)) == "Looking.Fixed."
    await session.close()
    await (await start(resume="")).run("Thanks.")
    assert all(after.extends(before) for before, after in zip(fake.steps, fake.steps[1:], strict=False))
    assert fake.steps[-1].usage.read >= fake.steps[-2].usage.prompt * 0.9 and not fake.refused


async def test_the_meter_is_the_last_request_and_not_the_sum(start, fake):
    fake.script(*(Call("bash", command=f"seq {number}00") for number in range(1, 13)))
    session = await start()
    await session.run("go")
    meters, usage = read_meters(session), fake.steps[-1].usage
    assert meters.context.tokens == pytest.approx(usage.prompt + usage.output, abs=10) and not meters.context.estimated
    assert sum(meters.context.sources.values()) == pytest.approx(meters.context.tokens, abs=5)
    assert meters.cost.dollars == pytest.approx(fake.bill) and meters.context.line == 167_000


async def test_reading_calls_run_side_by_side(start, fake, repo):
    fake.script([Call("bash", command="sleep 1"), Call("bash", command="sleep 1"), Call("grep", pattern="x")])
    session = await start()
    await session.run("go")
    order = [type(event).__name__ for event in session.frontend.events if type(event).__name__.startswith("Call")]
    assert [name for name in order if name != "CallDelta"][:3] == ["CallBegan"] * 3


async def test_an_edit_does_not_make_an_unread_file_safe_to_overwrite(start, fake, repo):
    (repo / "a.txt").write_text("one\nprecious\n")
    fake.script(
        Call("edit", path="a.txt", edits=[{"old": "one", "new": "1"}]), Call("write", path="a.txt", content="1")
    )
    await (await start()).run("go")
    assert (repo / "a.txt").read_text() == "1\nprecious\n" and "not read" in fake.steps[-1].results[-1][0]


async def test_calls_that_depend_on_each_other_run_in_order(start, fake, repo):
    fake.script(
        [
            Call("write", path="a.txt", content="one\ntwo\n"),
            Call("edit", path="a.txt", edits=[{"old": "one", "new": "1"}]),
            Call("edit", path="./a.txt", edits=[{"old": "two", "new": "2"}]),
            Call("bash", command="sleep 0.2; cp a.txt b.txt"),
            Call("read", path="b.txt"),
        ]
    )
    await (await start()).run("go")
    assert fake.steps[-1].results[-1] == ("[b.txt lines 1-2 of 2]\n1\n2", False)


@pytest.mark.parametrize(
    ("call", "says"),
    [
        (Call("read"), "missing required field `path`. Call it as read(path: string"),
        (Call("edit", path="a", edits=3), "edits: [{old: string, new: string, all?: boolean}]"),
        (Call("bash", '{"command": "touch ran'), "cut off"),
        (Call("raed", path="a"), "The tools are: read"),
    ],
)
@pytest.mark.parametrize("dialect", REFS)
async def test_a_malformed_call_gets_one_short_error(start, fake, repo, call, says, dialect):
    fake.script(call)
    assert (await (await start(model=REFS[dialect])).run("go")).outcome == "done"
    text, _ = fake.steps[-1].results[0]
    assert says in text and len(text) < 300 and not (repo / "ran").exists() and not fake.refused


async def test_an_interrupted_call_is_answered_and_says_that_it_may_have_run(start, fake, repo):
    fake.script([Call("bash", command="echo hung at $((6 * 7)); sleep 300"), Call("write", path="b", content="x")])
    session = await start()
    session.submit("go")
    await until(lambda: session.frontend.seen(CallOutput))
    session.interrupt()
    assert (await session.turns.wait()).outcome == "interrupted"
    await session.run("on")
    (first, _), (second, _) = fake.steps[-1].results
    assert "may have run" in first and "hung at 42" in first
    assert "Not run" in second and not (repo / "b").exists() and not fake.refused


async def test_an_interrupted_reply_keeps_what_was_said(start, fake):
    fake.script(varied("word ", 2_000))
    fake.fail("slow", seconds=0.02)
    session = await start()
    session.submit("go")
    await until(lambda: session.frontend.seen(TextDelta))
    session.interrupt()
    session.submit("stop and do this instead")
    assert (await session.turns.wait()).outcome == "done"
    texts = [block.text for block in fake.steps[-1].blocks]
    assert texts[-3].startswith("word") and "interrupted" in texts[-2] and texts[-1] == "stop and do this instead"


async def test_an_interrupt_before_anything_began_keeps_the_message(start, fake):
    session = await start()
    session.submit("go")
    session.interrupt()
    await session.turns.wait()
    assert session.frontend.seen(Idle) and session.inbox.take_back() == ["go"] and not fake.requests


async def test_messages_steer_queue_or_are_taken_back(start, fake, repo):
    fake.script(Call("bash", command="until [ -e gate ]; do sleep 0.01; done"), "first answer", "second answer")
    session = await start()
    session.submit("go")
    await until(lambda: session.frontend.seen(CallBegan))
    session.submit("never mind")
    assert session.inbox.take_back() == ["never mind"]
    session.submit("afterwards", after_turn=True)
    session.submit("steer")
    with pytest.raises(UserError, match="to itself"):
        session.submit("/compact")
    (repo / "gate").touch()
    await session.turns.wait()
    assert [request.blocks[-1].text for request in fake.steps] == ["go", "steer", "afterwards"]
    assert "never mind" not in fake.steps[-1].text


@pytest.mark.parametrize(
    ("reply", "outcome", "requests"),
    [
        (Say("half", stop="length"), "done", 2),
        (Say("so far", stop="pause"), "done", 2),
        (Say("", [Call("bash", command="touch ran")], stop="discard"), "done", 2),
        (Say("", stop="refusal"), "refused", 1),
        (Say("", thinking="only thought"), "done", 2),
        (Say("full", stop="window"), "done", 3),
    ],
)
async def test_every_stop_reason(start, fake, repo, reply, outcome, requests):
    fake.script(reply)
    session = await start()
    assert (await session.run("go")).outcome == outcome and len(fake.requests) == requests
    assert (await session.run("on")).outcome == "done" and not fake.refused and not (repo / "ran").exists()


async def test_a_model_that_never_answers_is_not_asked_for_ever(start, fake):
    fake.respond = ""
    assert (await (await start()).run("go")).outcome == "failed" and len(fake.requests) == 3


async def test_rejected_thinking_is_dropped_once(start, fake):
    fake.script(Say("hello", thinking="a thought"))
    session = await start()
    await session.run("go")
    fake.fail("history")
    assert (await session.run("on")).outcome == "done"
    assert "a thought" not in fake.steps[-1].text and session.frontend.seen(Rewrite)[0].reason == "repair"


async def test_a_rejected_image_gives_way_to_a_note(start, fake, repo):
    from PIL import Image

    Image.new("RGB", (9_000, 40)).save(repo / "wide.png")
    fake.script(Call("read", path="wide.png"))
    session = await start()
    await session.run("go")
    assert "image" in fake.steps[-1].raw.decode() and not fake.refused
    fake.fail("image")
    assert (await session.run("hello")).outcome == "done"
    assert "an image that the provider rejected" in fake.steps[-1].text and b"base64" not in fake.steps[-1].raw


async def test_a_command_of_the_users_is_shown_and_reaches_the_model_unless_doubled(start, fake):
    session = await start()
    await session.run("!echo $((6 * 7))")
    await session.run("!!echo $((6 * 8))")
    assert "42" in session.frontend.shown and "48" in session.frontend.shown and not fake.requests
    await session.run("so?")
    assert "7))\n42" in "".join(block.text for block in fake.steps[0].blocks) and "6 * 8" not in fake.steps[0].text


async def test_an_unknown_command_is_refused_but_a_path_is_a_message(start, fake):
    session = await start()
    with pytest.raises(UserError, match="Did you mean /compact"):
        session.submit("/compcat")
    await session.run("/etc/hosts is odd")
    await session.run(" /tmp is full")
    assert [request.blocks[-1].text for request in fake.steps] == ["/etc/hosts is odd", " /tmp is full"]


@pytest.mark.parametrize("command", ["/new", "/new fast"])
async def test_a_new_task_after_a_resumed_local_session_stays_local(start, fake, command):
    session = await start(model=REFS["chat"])
    await session.run("go")
    await session.close()
    session = await start(resume="")
    await session.run(command)
    await session.frontend.switched[0].run("next")
    assert [request.dialect for request in fake.steps] == ["chat", "chat"]


async def test_rename_fork_and_export(start, fake, repo):
    fake.script(Call("bash", command="printf '```\\033]0;x\\007 text'"), "![x](http://example.invalid/?leak) done")
    session = await start()
    await session.run("go")
    await session.run("/rename The parser")
    await session.run("/export out.md")
    exported = (repo / "out.md").read_text()
    assert "````text\n``` text\n````" in exported and "```markdown\n![x]" in exported and "\x1b" not in exported
    await session.run("/export out.md")
    assert "File exists" in session.frontend.shown
    await session.run("/fork")
    copy = session.frontend.switched[0]
    await copy.run("on")
    assert copy.id != session.id and fake.steps[-1].usage.read == fake.steps[-2].usage.prompt
    assert read_meters(copy).cost.dollars == pytest.approx(fake.steps[-1].dollars)
    assert len([entry for entry in session.history.entries if isinstance(entry, Item) and entry.source == "user"]) == 1


@pytest.mark.parametrize("seam", ["before_request", "after_turn"])
async def test_a_bug_is_one_line_and_the_session_goes_on(start, fake, seam):
    async def bug():
        raise KeyError(KEY)

    session = await start()
    getattr(session.seams, seam).append(bug)
    ended = await session.run("go")
    told = ended.message if seam == "before_request" else session.frontend.shown
    assert ended.outcome == ("failed" if seam == "before_request" else "done") and "has a bug: KeyError" in told
    trace = (session.folder / "tracebacks.txt").read_text()
    assert "in bug" in trace and KEY not in trace + told
    getattr(session.seams, seam).remove(bug)
    assert (await session.run("on")).outcome == "done"


@pytest.mark.parametrize("method", ["effects", "run"])
async def test_a_bug_in_a_tool_is_its_result_and_leaves_a_traceback(start, fake, method):
    def bug(*arguments):
        raise KeyError("slip")

    session = await start()
    setattr(session.executor.tools["grep"], method, bug)
    fake.script(Call("grep", pattern="a"), "Done.")
    assert (await session.run("go")).outcome == "done"
    assert fake.steps[-1].results == [("The tool failed: KeyError: 'slip'", True)]
    assert "tracebacks.txt" in session.frontend.shown
    assert "in bug" in (session.folder / "tracebacks.txt").read_text()


async def test_no_request_goes_out_for_a_message_that_was_taken_back(start, fake):
    async def take_back():
        session.inbox.take_back()

    session = await start()
    await session.run("go")
    session.seams.before_request.append(take_back)
    assert (await session.run("second thoughts")).outcome == "done" and len(fake.requests) == 1


async def test_a_message_may_begin_with_a_picture(start, fake):
    await (await start()).run("![the error](shot.png) What is this?")
    assert fake.steps[-1].blocks[-1].text.endswith("What is this?")


async def test_the_model_is_pinned_once_when_a_command_races_the_first_message(start, fake):
    session = await start(model=REFS["chat"])  # both wait while the server is asked for its window
    session.submit("/spawn Look.")
    await session.run("go")
    assert len(session.frontend.seen(Pin)) == 1


async def test_a_name_that_is_not_utf8_passes_through_the_log(start, fake, repo):
    (repo / os.fsdecode(b"caf\xe9.txt")).write_text("needle\n")
    session = await start()
    fake.script(Call("grep", pattern="needle"), Call("read", path="."))
    assert (await session.run("caf\udce9")).outcome == "done" and not fake.refused
    assert read_log(session.journal.path).entries == session.history.entries


async def test_a_job_is_stopped_in_its_place_among_the_commands_of_a_reply(start, fake):
    begin = Call("bash", command="echo $$ > pid; echo up; exec sleep 60", background=True)
    look = Call("bash", command="sleep 0.2; kill -0 $(cat pid) && echo alive")
    fake.script([begin, look, Call("job", id=1, stop=True)])
    session = await start()
    await session.run("go")
    assert fake.steps[-1].results[1] == ("alive", False)
    assert not session.jobs.running()


@pytest.mark.parametrize("shell", ["bash", "zsh", "fish"])
async def test_the_users_command_has_their_aliases_and_an_interrupt_ends_all_of_it(
    start, repo, home, monkeypatch, shell
):
    monkeypatch.setenv("SHELL", shutil.which(shell) or pytest.skip(f"no {shell}"))
    (home / ".config/fish").mkdir(parents=True)
    (home / ".local/share/fish/generated_completions").mkdir(parents=True)  # or it would start to make them
    for name in (".bashrc", ".zshrc", ".config/fish/config.fish"):
        (home / name).write_text("alias gs='mkdir aliased'\ncd /\n")
    session = await start()
    await session.run("!gs; cd aliased; cat; sh -c 'exit 3'")
    assert session.workspace.cwd == repo / "aliased" and "exit 3" in session.frontend.shown
    session.handle.attend_commands(lambda command: asyncio.sleep(600))
    session.submit("!sh -c 'touch began; read answer'; touch after")
    await until((repo / "aliased/began").exists)
    session.interrupt()
    await session.turns.wait()
    await until(lambda: not session.jobs.any_left())
    assert not (repo / "aliased/after").exists()
