"""The real command in a pseudo-terminal."""

import os
import re
import signal
import subprocess
import sys
import termios
import time
from pathlib import Path

import pyte
import pytest

from tests.fake import Call
from tests.support import COMMAND, SONNET
from tests.tui.terminal import Terminal

LEAVES_THE_SCREEN = b"\x1b[?1049l"


def launch(repo, *arguments, **env):
    argv = [*COMMAND, "--model", SONNET, "--mode", "unrestricted", *arguments]
    return Terminal(argv, os.environ | {"TERM": "xterm-256color"} | env, repo, (100, 30))


def screen_of(terminal):
    screen = pyte.Screen(100, 30)
    pyte.ByteStream(screen).feed(bytes(terminal.output))
    return "\n".join(screen.display)


def until(condition):
    deadline = time.monotonic() + 60
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.02)


def is_restored(terminal):
    modes = termios.tcgetattr(terminal.fd)[3]
    return modes & termios.ECHO and modes & termios.ICANON and LEAVES_THE_SCREEN in terminal.output


def test_from_keys_typed_during_launch_to_the_farewell(fake, repo):
    fake.script("The answer is **42**.\x1b]0;title\x07")
    with launch(repo, EDITOR="sed -i s/rough/fine/") as terminal:
        terminal.type("rough ")
        terminal.shows("unrestricted")
        terminal.type("\x1b[O\x1b[49;;20320:22909u\x1b[13;2u\x1b[200~one\rtwo\x1b[201~\x07")
        terminal.shows("fine")
        terminal.type("\r")
        until(lambda: "The answer is 42." in screen_of(terminal) and "interrupts" not in screen_of(terminal))
        terminal.type("\x04")
        assert terminal.wait() == 0 and is_restored(terminal)
    assert "fine 你好\none\ntwo" in fake.steps[0].text
    farewell = terminal.output.rpartition(LEAVES_THE_SCREEN)[2].decode()
    assert "The answer is \x1b[1m42" in farewell and "fine 你好" in farewell
    assert "Cost $0.0" in farewell and "plimsoll --resume 20" in farewell
    assert b"\x1b]0;" not in terminal.output and b"\x07" in terminal.output  # the bell, since the focus had left


def test_the_clock_of_a_turn_runs_with_no_event_and_no_key(fake, repo):
    fake.script(Call("bash", command="sleep 600"))
    with launch(repo, "go") as terminal:
        until(lambda: "Running bash" in screen_of(terminal))
        seen = set()
        until(lambda: seen.update(re.findall(r"(\d:\d\d) · esc", screen_of(terminal))) or len(seen) > 2)
        terminal.type("\x04")
        assert terminal.wait() == 0


@pytest.mark.parametrize("ending", [signal.SIGTERM, signal.SIGHUP])
def test_an_ending_signal_leaves_no_child(fake, repo, ending):
    fake.script(Call("bash", command="echo $$ > pid.new; mv pid.new pid; exec sleep 600"))
    with launch(repo, "go") as terminal:
        until((repo / "pid").exists)
        child = Path("/proc", (repo / "pid").read_text().strip())
        terminal.process.send_signal(ending)
        assert terminal.wait() == 128 + ending and is_restored(terminal)
        until(lambda: not child.exists() or ") Z " in (child / "stat").read_text())


def test_a_crash_restores_the_terminal_and_is_shown(fake, repo):
    code = (
        "import asyncio; from pathlib import Path; from tui.start import Options, run_tui\n"
        "async def bug(session): asyncio.get_running_loop().call_soon(lambda: 1 / 0)\n"
        "run_tui(Options('', {}, Path.cwd(), director=bug))"
    )
    with Terminal([sys.executable, "-c", code], dict(os.environ), repo) as terminal:
        assert terminal.wait() == 1 and is_restored(terminal)
    assert b"ZeroDivisionError" in terminal.output.rpartition(LEAVES_THE_SCREEN)[2]


def test_suspend_hands_the_terminal_to_the_shell_and_repaints_afterwards(fake, repo):
    with Terminal(["bash", "--norc", "-i"], os.environ | {"PS1": "shell>"}, repo) as terminal:
        terminal.echo_s(f"{COMMAND[0]}\r", "haiku")
        terminal.echo_s("\x1a", "shell>")
        terminal.echo_s("fg\r", "haiku")
        terminal.echo_s("\x04", "shell>")


def test_a_refusal_to_start_is_one_line_and_keeps_the_message(fake, repo):
    with launch(repo, "--continue", "my words") as terminal:
        assert terminal.wait() == 1 and is_restored(terminal)
    last = terminal.output.rpartition(LEAVES_THE_SCREEN)[2].decode()
    assert "There is no saved session" in last and "my words" in last and "Traceback" not in last


def test_nothing_slow_is_imported_before_the_first_paint():
    code = "import sys, tui.start, tui.app; print(*sys.modules)"
    loaded = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True).stdout.split()
    slow = ("msgspec", "markdown_it", "pygments", "anthropic", "openai", "harness.session", "tools")
    quick = ("tools", "tools.stamps", "tools.letter_case")  # they import only the standard library
    assert "textual.app" in loaded
    assert not [name for name in loaded if name.startswith(slow) and name not in quick]


def test_a_command_that_asks_gets_the_terminal_and_ctrl_c_works_on_a_russian_layout(fake, repo):
    (repo / "ask").write_text('printf "Stage it [y,n]? "; read a; stty -icanon; echo "got $a$(head -c1)."')
    with launch(repo) as terminal:
        terminal.shows("unrestricted")
        terminal.type("!sh ask\r")
        terminal.shows(LEAVES_THE_SCREEN.decode())
        terminal.shows("Stage it", terminal.output.index(LEAVES_THE_SCREEN))
        terminal.type("y\rz")
        until(lambda: re.search("│.*got yz", screen_of(terminal)) and "interrupts" not in screen_of(terminal))
        terminal.type("\x1b[1089::99;5u" * 2)
        assert terminal.wait() == 0 and is_restored(terminal) and b"\x1b[>29u" in terminal.output
