"""The real command, without the TUI."""

import json
import os
import signal
import socket
import subprocess
import sys

import pytest

from tests.fake import REFS, Call, Say
from tests.support import COMMAND, SONNET, plimsoll


def ask(repo, *arguments, model=SONNET, **options):
    return plimsoll("-p", *arguments, *(["--model", model] if model else []), cwd=repo, **options)


@pytest.mark.parametrize("dialect", REFS)
def test_a_task_and_its_continuation(fake, repo, dialect):
    (repo / "calc.py").write_text("def add(a, b):\n    return a - b\n")
    edit = Call("edit", path="calc.py", edits=[{"old": "a - b", "new": "a + b"}])
    fake.script(Say("Looking.", [Call("read", path="calc.py")], "hm"), edit, "Fixed.", "Welcome.")
    first = ask(repo, "Fix it.", model=REFS[dialect], env={"PYTHONPROFILEIMPORTTIME": "1"})
    assert (first.returncode, first.stdout) == (0, "Fixed.\n")
    assert "a + b" in (repo / "calc.py").read_text()
    assert "harness" in first.stderr
    assert "textual" not in first.stderr
    second = ask(repo, "Thanks.", "--continue", "--output-format", "json", model=None)
    result, usage = json.loads(second.stdout), fake.steps[-1].usage
    assert (result["result"], result["outcome"], result["model"]) == ("Welcome.", "done", REFS[dialect])
    assert result["usage"]["read"] == usage.read > 0
    assert fake.steps[-1].extends(fake.steps[-2])
    assert second.stderr == ""
    assert result["session"] in plimsoll("sessions", cwd=repo).stdout
    assert result["session_dollars"] == (0 if dialect == "chat" else pytest.approx(fake.bill))


def test_streamed_json_has_events_usage_the_serving_model_and_denials(fake, repo):
    fake.script(Call("write", path="a", content="x"), "Could not.")
    run = ask(repo, "go", "--mode", "ask", "--output-format", "stream-json")
    events = [json.loads(line) for line in run.stdout.splitlines()]
    assert {"prompt", "item", "text_delta", "call_began", "charge", "turn_ended"} <= {event["type"] for event in events}
    assert events[-1]["served"] == "claude-sonnet-5-6"
    assert events[-1]["dollars"] == pytest.approx(fake.bill)
    assert "--allow" in events[-1]["denials"][0]
    assert "--allow" in run.stderr
    assert not (repo / "a").exists()
    fake.script(Call("write", path="a", content="x"))
    assert ask(repo, "go", "--mode", "ask", "--allow", "edit(a)").returncode == 0
    assert (repo / "a").exists()


@pytest.mark.parametrize(("fault", "says"), [(401, "key"), (404, "claude-sonnet-5-6"), ("dead", "127.0.0.1")])
def test_a_failure_is_one_line_and_the_prompt_is_kept(fake, repo, fault, says):
    env = {}
    with socket.socket() as unused:
        unused.bind(("127.0.0.1", 0))
        if fault == "dead":
            env["ANTHROPIC_BASE_URL"] = f"http://127.0.0.1:{unused.getsockname()[1]}"
        else:
            fake.fail(fault)
        run = ask(repo, "precious prompt", env=env)
    assert run.returncode == 1
    assert run.stdout == ""
    assert says in run.stderr
    assert run.stderr.count("\n") == 1
    assert ask(repo, "again", "-c").returncode == 0
    assert "precious prompt" in fake.steps[-1].text


@pytest.mark.parametrize(
    ("arguments", "code", "says"),
    [
        (["-p", "go"], 1, "key"),
        (["-p", "go", "-c"], 1, "no saved session"),
        (["-p", "go", "--window", "10"], 1, "`window`"),
        (["-p", "go", "--window", "lots"], 2, "number of tokens"),
        (["go"], 2, "needs a terminal"),
    ],
)
def test_bad_use_gets_a_clear_error(repo, arguments, code, says):
    run = plimsoll(*arguments, cwd=repo)
    assert run.returncode == code
    assert says in run.stderr
    assert "Traceback" not in run.stderr


def test_a_home_that_cannot_be_written_is_named_before_any_request(fake, repo, home):
    (home / ".local").write_text("a file, where a folder is needed")
    run = ask(repo, "go")
    assert run.returncode == 1
    assert "Cannot write the session log" in run.stderr
    assert not fake.requests


@pytest.mark.parametrize(("flag", "code"), [("--max-steps=2", 4), ("--max-cost=0.05", 3)])
def test_limits_have_their_exit_codes(fake, repo, flag, code):
    fake.respond = lambda request: Call("bash", command=f"seq {len(request.results) + 3000}")
    assert ask(repo, "go", flag, "--mode", "unrestricted").returncode == code
    assert len(fake.steps) == 2 if code == 4 else fake.bill <= 0.05


def test_piped_input_passes_the_gate(fake, repo):
    log = "".join(f"line {number}\n" for number in range(300_000))
    fake.script(Call("read", path="out:1", offset=150_000, limit=1))
    assert ask(repo, "What is odd?", input=log).returncode == 0
    assert fake.steps[0].tokens < 32_000
    assert "line 299999" in fake.steps[0].text
    assert fake.steps[0].blocks[-1].text == "What is odd?"
    assert "line 149999" in fake.steps[1].results[0][0]
    assert ask(repo, input="only piped").returncode == 0
    assert fake.steps[-1].blocks[-1].text == "only piped"


def test_a_closed_pipe_ends_the_run_quietly(fake, repo):
    fake.respond = lambda request: Call("bash", command=f"echo {len(request.results)}")
    arguments = [*COMMAND, "-p", "go", "-m", SONNET, "--output-format", "stream-json"]
    pipe = subprocess.PIPE
    with subprocess.Popen(arguments, cwd=repo, stdin=subprocess.DEVNULL, stdout=pipe, stderr=pipe) as process:
        process.stdout.readline()
        process.stdout.close()
        assert process.stderr.read() == b""
        assert process.wait() == 141


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGHUP, signal.SIGKILL])
def test_a_signal_leaves_no_child_and_a_valid_history(fake, repo, number):
    os.mkfifo(repo / "alive")
    fake.script(Call("bash", command="exec 3>alive; sleep 300"))
    arguments = [*COMMAND, "-p", "go", "-m", SONNET, "--mode", "unrestricted"]
    with subprocess.Popen(arguments, cwd=repo, stdin=subprocess.DEVNULL) as process, open(repo / "alive") as alive:
        process.send_signal(number)
        assert alive.read() == ""  # the end of the pipe: every process that held it has gone
    assert process.returncode == (-9 if number == signal.SIGKILL else 130)
    assert ask(repo, "on", "-c").returncode == 0
    assert "may have run" in fake.steps[-1].results[0][0]


def test_a_resumed_session_refuses_another_model(fake, repo):
    ask(repo, "go")
    run = ask(repo, "on", "-c", model="anthropic/claude-opus-5-6")
    assert run.returncode == 1
    assert "pinned to" in run.stderr
    assert len(fake.requests) == 1


def test_a_repository_with_our_package_names_is_never_imported(fake, repo):
    for name in ("agent", "tools", "harness", "msgspec"):
        (repo / name).mkdir()
        (repo / name / "__init__.py").write_text("raise SystemExit('imported the repository')")
    fake.script(Call("bash", command='echo "path=$PYTHONPATH key=$ANTHROPIC_API_KEY"'))
    run = ask(repo, "go", "--mode", "unrestricted", env={"PYTHONPATH": "."})
    assert run.returncode == 0
    assert fake.steps[-1].results[0][0] == "path=. key="


def test_a_piped_prompt_is_never_a_command_and_a_cut_answer_is_printed_whole(fake, repo):
    fake.script(Say("One half, ", stop="length"), "and the other.")
    run = ask(repo, input="!touch ran\n" + "# and a long rest\n" * 5_000)
    assert run.stdout == "One half, and the other.\n"
    assert not (repo / "ran").exists()
    assert fake.steps[0].blocks[-1].text.startswith("!touch ran")


def test_piped_input_waits_with_its_message_for_a_server_that_is_down(fake, repo):
    with socket.socket() as unused:
        unused.bind(("127.0.0.1", 0))
        down = {"OPENAI_BASE_URL": f"http://127.0.0.1:{unused.getsockname()[1]}/v1"}
        assert ask(repo, "Why?", model=REFS["chat"], input="the only copy", env=down).returncode == 1
    assert ask(repo, "Again.", "-c", model=REFS["chat"]).returncode == 0
    assert fake.steps[-1].text.count("the only copy") == 1


def test_a_signal_stops_a_command_too(fake, repo):
    os.mkfifo(repo / "alive")
    fake.script(Call("bash", command="exec 3>alive; sleep 20"))
    arguments = [*COMMAND, "-p", "/spawn Wait.", "-m", SONNET, "--mode", "unrestricted"]
    with subprocess.Popen(arguments, cwd=repo, stdin=subprocess.DEVNULL) as process, open(repo / "alive"):
        process.terminate()
        assert process.wait() == 130


@pytest.mark.skipif(not os.path.exists("/dev/full"), reason="needs a device that is always full")
def test_output_that_cannot_be_written_is_one_line(fake, repo):
    arguments = [*COMMAND, "-p", "/status", "--output-format", "stream-json"]
    with open("/dev/full", "w") as full:
        run = subprocess.run(arguments, cwd=repo, stdin=subprocess.DEVNULL, stdout=full, stderr=subprocess.PIPE)
    assert (run.returncode, run.stderr) == (1, b"plimsoll: Cannot write the output: No space left on device.\n")


@pytest.mark.parametrize("mode", ["auto", "unrestricted"])
def test_kept_jobs_outlive_the_run_until_their_keeper_is_ended(fake, repo, mode):
    for name in ("question", "answer"):
        os.mkfifo(repo / name)
    server = "exec 3>answer; read word <question; seq 100000; echo $word >&3; sleep 60"
    fake.script(Call("bash", command=server, background=True), "Serving.", "Still.")
    run = ask(repo, "go", "--keep-jobs", "--mode", mode, "--allow", "bash", timeout=60)
    assert (run.returncode, run.stdout) == (0, "Serving.\n")
    with open(repo / "answer") as answer:
        try:
            (repo / "question").write_text("alive\n")
            assert answer.readline() == "alive\n"
            assert ask(repo, "And now?", "-c").returncode == 0
            assert "left to run on their own" in fake.steps[-1].text
        finally:
            os.kill(int(run.stderr.split()[-1]), signal.SIGTERM)
        assert answer.read() == ""


def test_keeping_jobs_changes_nothing_when_there_are_none(fake, repo):
    fake.script(Call("read", path="."), Call("read", path="."))
    run = ask(repo, "go", "--keep-jobs", "--max-steps", "1")
    assert run.returncode == 4
    assert "left running" not in run.stderr


def test_input_that_comes_late_on_a_socket_is_used(fake, repo):
    ours, theirs = socket.socketpair()
    arguments = [*COMMAND, "-p", "Review.", "-m", SONNET]
    with theirs, subprocess.Popen(arguments, cwd=repo, stdin=theirs, stderr=subprocess.PIPE) as process, ours:
        assert b"Waiting for standard input" in process.stderr.readline()
        ours.sendall(b"the late diff")
    assert process.returncode == 0
    assert "the late diff" in fake.steps[-1].text


@pytest.mark.parametrize(("closed", "code", "out"), [(">&-", 141, ""), ("2>&- <&-", 0, "done\n")])
def test_closed_streams(fake, repo, closed, code, out):
    command = ["sh", "-c", f'"$@" {closed}', "sh", *COMMAND, "-p", "go", "-m", SONNET]
    run = subprocess.run(command, cwd=repo, stdin=subprocess.DEVNULL, capture_output=True, text=True)
    assert (run.returncode, run.stdout) == (code, out)
    assert len(run.stderr.splitlines()) == bool(code)


@pytest.mark.parametrize("remove", [lambda repo: repo.rename(repo.with_name("moved")), os.rmdir])
def test_a_workspace_that_is_gone_is_not_made_anew(fake, repo, remove):
    fake.script(lambda request: (remove(repo), Call("write", path="src/a.py", content="x"))[1])
    run = ask(repo, "go")
    assert run.returncode == 1
    assert "renamed or deleted" in run.stderr
    assert not repo.exists()


NEVER_REAPS = """
import ctypes, subprocess, sys
ctypes.CDLL(None).prctl(36, 1, 0, 0, 0)  # PR_SET_CHILD_SUBREAPER
sys.exit(subprocess.run(sys.argv[1:], timeout=60).returncode)
"""


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux lets a process adopt orphans")
def test_a_parent_that_never_reaps_does_not_hold_up_the_exit(fake, repo):
    fake.script(Call("bash", command="sleep 100 & sleep 100", background=True))
    command = [sys.executable, "-c", NEVER_REAPS, *COMMAND, "-p", "go", "-m", SONNET]
    assert subprocess.run(command, cwd=repo, stdin=subprocess.DEVNULL).returncode == 0
