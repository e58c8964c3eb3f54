"""Lends the terminal to a command of the user's that needs it, such as `!git add -p`."""

import asyncio
import os
import re
import sys
import termios
import tty
from contextlib import suppress

from agent.text import settled
from tools.command import RunningCommand
from tools.process_table import work_done
from tools.spool import RECENT_BYTES
from tui.conversation import ConversationScreen

LOOK_S = 0.1
ASKS = re.compile(r"[:?>\])$#] *\Z")  # how a line that waits for an answer ends
LINE_BY_LINE = termios.ICANON | termios.ECHO  # an editor, a menu or a password turns one of these off
KEYBOARD, LOCAL_MODES = 0, 3


async def attend(screen: ConversationScreen, command: RunningCommand) -> None:
    """It never takes keys that are meant for a message, a dialog or another screen."""
    asked, last = asyncio.Event(), None
    screen.lend_terminal = asked.set
    try:
        while not asked.is_set():
            with suppress(TimeoutError):
                await asyncio.wait_for(asked.wait(), LOOK_S)
            waiting, earlier = await _at_a_prompt(command), last
            wanted = (last := waiting) and waiting == earlier
            wanted = wanted or (command.is_open and ~termios.tcgetattr(command.output)[LOCAL_MODES] & LINE_BY_LINE)
            if (
                wanted
                and screen.is_active
                and not (screen.dialogs or screen.prompt.text or screen.app.desktop.detached)
            ):
                break
        with screen.app.desktop.handed_over():
            await _relay(command)
    except (termios.error, OSError):  # the command, or the user's terminal, has gone
        return
    finally:
        screen.lend_terminal = None


async def _at_a_prompt(command: RunningCommand) -> object:
    """Something that stays the same for as long as it waits there."""
    if not ASKS.search(settled(command.spool.tail())):
        return None
    work = await asyncio.to_thread(lambda: work_done(command.group.members()))
    return work is not None and (command.spool.size, work)


async def _relay(command: RunningCommand) -> None:
    loop, display, typed = asyncio.get_running_loop(), sys.stdout.buffer, bytearray()

    def show(data: bytes) -> None:
        with suppress(OSError):
            display.write(data)
            display.flush()

    def pass_on(*, reading: bool = True) -> None:
        with suppress(OSError):  # a program that is busy takes the rest of a paste later
            typed.extend(os.read(KEYBOARD, RECENT_BYTES) if reading else b"")
            del typed[: os.write(command.output, typed) if command.is_open else None]

    modes = termios.tcgetattr(KEYBOARD)
    tty.setraw(KEYBOARD)
    show(b"\r\n" + command.spool.tail(RECENT_BYTES).encode())
    command.copy_output = show
    loop.add_reader(KEYBOARD, pass_on)
    try:
        while True:
            if command.is_open:
                termios.tcsetwinsize(command.output, termios.tcgetwinsize(KEYBOARD))
            pass_on(reading=False)
            await asyncio.sleep(LOOK_S)
    finally:
        command.copy_output = None
        loop.remove_reader(KEYBOARD)
        termios.tcsetattr(KEYBOARD, termios.TCSANOW, modes)
