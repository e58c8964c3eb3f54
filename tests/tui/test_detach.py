"""Sessions that outlive their terminal, through the real command."""

import contextlib
import os
import re
import signal
import stat
import sys
import time
from base64 import b64encode

import pytest

from harness.paths import config_dir, data_dir
from harness.repo.presence import open_sessions
from plimsoll.relay import held_sessions
from tests.fake import Call, Say
from tests.harness.extensions.helpers import put
from tests.support import COMMAND, MODELS, SONNET, plimsoll
from tests.tui.terminal import Terminal
from tests.tui.test_command import is_restored, screen_of, until
from tools.reaper import exists


@pytest.fixture(autouse=True)
def no_holder_is_left(home):
    yield
    for each in open_sessions():
        with contextlib.suppress(ProcessLookupError):
            os.kill(each.process, signal.SIGKILL)


def run(repo, *arguments, **variables):
    variables = {"TERM": "xterm-256color", "COLORTERM": ""} | variables
    return Terminal([*COMMAND, *arguments], os.environ | variables, repo, (100, 30))


def colour_depths(output):
    return {{b"2": 24, b"5": 8}[form] for form in re.findall(rb"[\[;][34]8;([25]);", output)}


def sees(terminal, text):
    deadline = time.monotonic() + 60
    while text not in (screen := screen_of(terminal)):
        assert time.monotonic() < deadline, screen
        time.sleep(0.1)


def test_a_detached_question_waits_notifies_and_is_answered_from_another_terminal(fake, repo, home, monkeypatch):
    put(notifier := home / "bin/notify-send", f'#!/bin/sh\necho "$1" >> {home}/notified\n')
    notifier.chmod(0o755)
    monkeypatch.setenv("PATH", str(notifier.parent), prepend=os.pathsep)
    monkeypatch.setenv("EDITOR", "sh -c 'echo editing >/dev/tty; head -1 </dev/tty >$0'")
    fake.script(lambda request: until((home / "go").exists) or Call("bash", command="touch made"), "Made it.")
    with run(repo, "--model", SONNET, "--mode", "ask", "make a file", COLORTERM="truecolor") as first:
        first.shows("\x1b]2;◐ make a file · Plimsoll\x1b\\\x1b]7501;state=working")
        first.type("/detach\r")
        assert first.wait() == 0 and is_restored(first) and not first.is_held and b"7501;state=clear" in first.output
    [session] = open_sessions()
    assert f"plimsoll attach {session.id}".encode() in first.output
    (home / "go").touch()
    until(lambda: (home / "notified").exists() and "Run this command?" in (home / "notified").read_text())

    with run(repo, "attach") as second, run(repo, "board") as third:
        second.shows(f"state=blocked:kind=permission:app=plimsoll:msg={b64encode(b'Run this command? ').decode()}")
        sees(third, "another terminal")
        third.type("a")
        sees(third, "Allow once")
        third.type("1")
        sees(second, "Made it.")
        assert (repo / "made").exists()

        third.type("\r")
        sees(third, "Bring it here")
        third.type("\r")
        assert second.wait() == 0 and is_restored(second) and b"moved to another terminal" in second.output
        assert colour_depths(first.output) == {24} and colour_depths(second.output) == {8}
        sees(third, "Made it.")
        since = len(third.output)
        third.resize(120, 30)
        third.shows("CONTEXT", since)  # the side panel
        third.resize(100, 30)
        third.echo_s("\x07", "editing")
        with run(repo, "attach", session.id) as fourth:  # the process is not held up, but its terminal is in use
            assert fourth.wait() == 1 and b"An editor is open" in fourth.output
        third.type("my words\r")
        sees(third, "› my words")
        third.type("\x03\x04")
        assert third.wait() == 0 and is_restored(third) and f"--resume {session.id}".encode() in third.output
    until(lambda: not exists(session.process))
    assert not list((data_dir() / "holders").iterdir())


def test_a_sandboxed_command_cannot_attach_and_a_killed_holder_is_resumed(fake, repo):
    def try_it(request):
        [holder] = (data_dir() / "holders").iterdir()
        modes.extend(stat.S_IMODE(path.stat().st_mode) for path in (holder, holder.parent))
        put(repo / "try.py", f"import socket; print(socket.socket(socket.AF_UNIX).connect_ex('{holder}') or 'open')")
        return Call("bash", command=f"{sys.executable} try.py")

    modes = []
    fake.script(try_it, Say("It is shut.", [Call("ask", question="What next?", options=["a", "b"])]))
    started = plimsoll("--detach", "--model", SONNET, "--allow", "net(*)", "try the socket", cwd=repo)
    [session] = open_sessions()
    assert started.returncode == 0 and started.stdout.endswith(f"try the socket\n  plimsoll attach {session.id}\n")
    with run(repo, "attach", session.id[-6:]) as terminal:
        sees(terminal, "Something else")
        os.kill(session.process, signal.SIGKILL)
        assert terminal.wait() == 137 and b"Its process was killed" in terminal.output
    assert modes == [0o600, 0o700] and fake.steps[1].results[0][0].split()[0].isdigit()
    with run(repo.parent, "attach", session.id) as terminal:
        sees(terminal, "It is shut.")
        sees(terminal, "The turn was cut off here")


def test_a_session_that_was_taken_from_another_terminal_outlives_a_dropped_connection(fake, repo):
    fake.script(Call("ask", question="Which port?", options=["80", "443"]))
    with run(repo, "--model", SONNET, "go") as desk:
        desk.shows(f"kind=question:app=plimsoll:msg={b64encode(b'The model asks: Which port?').decode()}")
        [session] = open_sessions()
        with run(repo, "attach", session.id, COLORTERM="truecolor") as remote:
            sees(remote, "Something else")
            remote.hang_up()
            remote.process.wait()
    assert colour_depths(desk.output) == {8} and colour_depths(remote.output) == {24}
    assert [row["where"] for _, row in held_sessions().values()] == ["detached"]


def test_a_detached_start_that_cannot_work_says_why(repo):
    done = plimsoll("--detach", "a task", cwd=repo)
    assert done.returncode == 1 and "key" in done.stderr and "a task" in done.stdout and not open_sessions()


@pytest.mark.parametrize("on_hangup", ["end", "detach"])
def test_closing_the_terminal_ends_the_work_unless_the_settings_say_to_detach(fake, repo, on_hangup):
    put(config_dir() / "settings.toml", 'on_hangup = "detach"' if on_hangup == "detach" else "")
    os.mkfifo(gate := repo / "gate")
    fake.script(Call("bash", command="touch began; cat gate; touch ended"), "Over.")
    with run(repo, "--model", MODELS["chat"], "--mode", "unrestricted", "go") as terminal:
        until((repo / "began").exists)
        [session] = open_sessions()
        terminal.hang_up()
        terminal.process.wait()
    if on_hangup == "detach":
        gate.write_text("go on")
    until(lambda: not exists(session.process))  # this server keeps no cache, so idle is cold
    assert (repo / "ended").exists() == (len(fake.steps) == 2) == (on_hangup == "detach")
