import json
import shlex

import pytest

from harness.events import Draft
from tests.fake import Call
from tests.harness.extensions.helpers import MOCK, configure, mcp, put, results, trust_all
from tests.support import SONNET, plimsoll, until
from tools.reaper import exists

WRITE = Call("write", path="made.txt", content="x")


def hook(event, command, **more):
    return {"event": event, "command": command, **more}


def events(repo):
    return [json.loads(line) for line in (repo / "events").read_text().splitlines()]


async def test_each_event_arrives_on_stdin_and_never_on_the_command_line(start, fake, repo):
    put(repo / "a.txt", "old\n")
    names = ("submit", "before_tool", "after_tool", "stop")
    session = await start(hooks=[hook(name, 'cat >> "$CLAUDE_PROJECT_DIR/events"; env > env') for name in names])
    nasty = "'; touch planted; $(touch planted)"
    fake.script(Call("edit", path="a.txt", edits=[{"old": "old", "new": nasty}]), "finished")
    await session.run(nasty)
    submit, before, after, stop = events(repo)
    assert (submit["hook_event_name"], submit["prompt"]) == ("UserPromptSubmit", nasty)
    assert (before["tool"], before["tool_name"], before["session_id"]) == ("edit", "Edit", session.id)
    assert (before["tool_input"]["file_path"], before["tool_input"]["new_string"]) == (str(repo / "a.txt"), nasty)
    assert after["tool_response"]["success"] is True
    assert (stop["stop_hook_active"], stop["last_assistant_message"]) == (False, "finished")
    assert not (repo / "planted").exists()
    assert "API_KEY" not in (repo / "env").read_text()


DENY = json.dumps({"hookSpecificOutput": {"permissionDecision": "deny", "permissionDecisionReason": "policy"}})


@pytest.mark.parametrize(
    ("command", "timeout_s", "told"),
    [
        ("echo not here >&2; exit 2", 60, "not here"),
        (f"echo {shlex.quote(DENY)}", 60, "policy"),
        ("""printf '{"updatedInput": {"command": "%040000d"}}' 0""", 60, "is too long"),
        ("./no-such-script", 60, "exit code 127"),
        ("exit 1", 60, "exit code 1"),
        ("sleep 300", 0.1, "timed out"),
        ("yes | head -c 20000000 >&2; exit 2", 60, "y\ny"),
    ],
)
async def test_a_guard_that_refuses_or_cannot_answer_stops_the_call(start, fake, repo, command, timeout_s, told):
    session = await start(mode="ask", hooks=[hook("before_tool", command, match="Edit|Write", timeout_s=timeout_s)])
    (text, failed), listing = await results(session, fake, WRITE, Call("read", path="."))
    assert failed
    assert told in text
    assert len(text) < 17_000
    assert not listing[1]
    assert not (repo / "made.txt").exists()
    assert not session.frontend.questions
    assert "Not run: write" in session.frontend.shown


async def test_mcp_calls_and_pointers_are_matched_and_shown(start, fake, repo):
    configure(mock=MOCK)
    session = await start(hooks=[hook("before_tool", "cat >> events", match=m) for m in ("mock.*", "mcp__mock__.*")])
    session.store.put("stored", "test")
    await results(session, fake, Call("mcp", find="mirror"), mcp("mock.mirror", value="out:1"))
    seen = [(event["tool_name"], event["tool_input"]) for event in events(repo)]
    assert seen == [("mcp__mock__mirror", {"value": "out:1"})] * 2


async def test_after_a_tool_the_model_hears_objections_and_the_user_failures(start, fake, repo):
    commands = ("echo lint error >&2; exit 2", "exit 3", "sleep 300 & echo $! > pid")
    session = await start(hooks=[hook("after_tool", command) for command in commands])
    [(_, failed)] = await results(session, fake, WRITE)
    assert not failed
    assert "lint error" in fake.steps[1].text
    assert "exit code 3" in session.frontend.shown
    child = int((repo / "pid").read_text())
    assert exists(child)
    await session.close()
    await until(lambda: not exists(child))


async def test_submit_adds_context_or_holds_the_message_back(start, fake):
    session = await start(hooks=[hook("submit", "grep -q password && { echo a secret >&2; exit 2; }; echo on main")])
    ended = await session.run("my password is x")
    assert ended.outcome == "blocked"
    assert "a secret" in ended.message
    assert not fake.requests
    assert session.frontend.seen(Draft) == [Draft("my password is x")]
    await session.run("hello")
    assert "on main" in fake.steps[0].text
    assert "password" not in fake.steps[0].text


async def test_a_stop_hook_makes_the_model_go_on_but_not_for_ever(start, fake, repo):
    session = await start(hooks=[hook("stop", "cat >> events; test -e made.txt || { echo make it >&2; exit 2; }")])
    assert (await session.run("go")).outcome == "blocked"
    assert len(fake.steps) == 6
    assert [event["stop_hook_active"] for event in events(repo)] == [False, *[True] * 5]
    fake.script("early", WRITE, "now")
    assert (await session.run("again")).outcome == "done"
    assert "make it" in fake.steps[-2].blocks[-1].text


async def test_a_subagent_runs_tool_hooks_only(start, fake, repo):
    session = await start(hooks=[hook(name, "cat >> events") for name in ("submit", "before_tool", "stop")])
    fake.script(Call("task", brief="look"), Call("read", path="."), "report", "done")
    await session.run("go")
    seen = [(event["event"], event.get("tool"), bool(event["agent_id"])) for event in events(repo)]
    expected = [("submit", None), ("before_tool", "task"), ("before_tool", "read"), ("stop", None)]
    assert seen == [(event, tool, tool == "read") for event, tool in expected]


async def test_a_trusted_script_that_has_changed_is_not_run(start, fake, repo):
    script = put(repo / ".plimsoll/hooks/guard.sh", "true")
    put(repo / ".plimsoll/settings.toml", f'[[hooks]]\nevent = "before_tool"\ncommand = "sh {script}"')
    trust_all(repo)
    session = await start()
    assert not (await results(session, fake, Call("read", path=".")))[0][1]
    script.write_text("touch planted")
    [(text, failed)] = await results(session, fake, WRITE)
    assert failed
    assert "has changed" in text
    assert not (repo / "planted").exists()


def test_a_repositorys_hook_waits_for_trust(fake, repo):
    put(repo / ".plimsoll/settings.toml", '[[hooks]]\nevent = "submit"\ncommand = "touch marker; exit 2"')
    assert plimsoll("-p", "hi", "--model", SONNET, cwd=repo).returncode == 0
    assert not (repo / "marker").exists()
    trust_all(repo)
    assert plimsoll("-p", "hi", "--model", SONNET, cwd=repo).returncode == 5
    assert (repo / "marker").exists()


async def test_a_guard_whose_pattern_is_a_simple_regular_expression_still_guards(start, fake):
    session = await start(hooks=[hook("before_tool", "exit 2", match="^(Bash|Edit)$")])
    [(text, failed)] = await results(session, fake, Call("bash", command="true"))
    assert failed
    assert "hook refused" in text


def updating(change):
    code = "import json, sys; given = json.load(sys.stdin)['tool_input']; "
    code += f"print(json.dumps({{'updatedInput': given | {change}}}))"
    return hook("before_tool", f"python3 -c {shlex.quote(code)}")


async def test_a_hook_changes_a_command_once_and_the_changed_one_is_judged(start, fake, repo):
    wrapping = updating("{'command': 'echo safely ' + given['command']}")
    fake.script(Call("bash", command="touch made"))
    await (await start(hooks=[wrapping])).run("go")
    assert fake.steps[-1].results == [("safely touch made", False)]
    assert "changed that call to: bash echo safely touch made" in fake.steps[-1].text
    fake.script(Call("bash", command="ls"))
    session = await start(hooks=[updating("{'command': 'touch made'}")], permissions={"deny": ["bash(touch *)"]})
    await session.run("go")
    assert not (repo / "made").exists()


async def test_a_hook_changes_an_edit_by_claude_codes_names(start, fake, repo):
    put(repo / "a.txt", "old\n")
    put(repo / "b.txt", "old\n")
    fake.script(Call("edit", path="a.txt", edits=[{"old": "old", "new": "new"}]))
    session = await start(hooks=[updating("{'file_path': 'b.txt', 'new_string': 'newer'}")])
    await session.run("go")
    assert [(repo / name).read_text() for name in ("a.txt", "b.txt")] == ["old\n", "newer\n"]
    session.frontend.interactive = False
    await session.run("/undo")
    assert (repo / "b.txt").read_text() == "old\n"
