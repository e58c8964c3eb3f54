"""Lends the terminal to a command of the user's that needs it, such as `!git add -p`."""

import asyncio
import os
import re
import termios
import tty
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress

from agent.text import settled
from tools.command import RunningCommand
from tools.process_table import work_done
from tools.spool import RECENT_BYTES
from tui.conversation import ConversationScreen

LOOK_S = 0.1
ASKS = re.compile(r"[:?>\])$#] *\Z")  # how a line that waits for an answer ends
LINE_BY_LINE = termios.ICANON | termios.ECHO  # an editor, a menu or a password turns one of these off
KEYBOARD, DISPLAY = 0, 1
LOCAL_MODES = 3  # their place among a terminal's attributes


async def attend(screen: ConversationScreen, command: RunningCommand) -> None:
    """The loan ends with the command, or when the session leaves this terminal."""
    desktop = screen.app.desktop
    with suppress(termios.error, OSError):  # the command, or the user's terminal, has gone
        while True:
            await _until_wanted(screen, command)
            with ExitStack() as desktop.loan:
                desktop.loan.enter_context(desktop.handed_over())
                keep_up = desktop.loan.enter_context(_relay(command))
                while command.copy_output:
                    keep_up()
                    await asyncio.sleep(LOOK_S)


async def _until_wanted(screen: ConversationScreen, command: RunningCommand) -> None:
    """It never takes keys that are meant for a message, a dialog or another screen."""
    asked, last = asyncio.Event(), None
    screen.lend_terminal = asked.set
    try:
        while not asked.is_set():
            with suppress(TimeoutError):
                await asyncio.wait_for(asked.wait(), LOOK_S)
            earlier, last = last, await _at_a_prompt(command)
            reads_keys = command.is_open and ~termios.tcgetattr(command.output)[LOCAL_MODES] & LINE_BY_LINE
            taken = not screen.is_active or screen.dialogs or screen.prompt.text or screen.app.desktop.detached
            if (reads_keys or (last and last == earlier)) and not taken:
                return
    finally:
        screen.lend_terminal = None


async def _at_a_prompt(command: RunningCommand) -> object:
    """Something that stays the same for as long as it waits there."""
    if not ASKS.search(settled(command.spool.tail())):
        return None
    work = await asyncio.to_thread(lambda: work_done(command.group.members()))
    return work is not None and (command.spool.size, work)


@contextmanager
def _relay(command: RunningCommand) -> Iterator[Callable[[], None]]:
    """Gives what passes on a change of size, and the rest of a paste for which the program was too busy."""
    loop, typed = asyncio.get_running_loop(), bytearray()

    def show(data: bytes) -> None:
        with suppress(OSError), open(DISPLAY, "wb", closefd=False) as display:
            display.write(data)

    def keep_up(*, reading: bool = False) -> None:
        with suppress(OSError, termios.error):
            typed.extend(os.read(KEYBOARD, RECENT_BYTES) if reading else b"")
            if command.is_open:
                termios.tcsetwinsize(command.output, termios.tcgetwinsize(KEYBOARD))
                del typed[: os.write(command.output, typed)]

    modes = termios.tcgetattr(KEYBOARD)
    tty.setraw(KEYBOARD)
    show(b"\r\n" + command.spool.tail(RECENT_BYTES).encode())
    command.copy_output = show
    loop.add_reader(KEYBOARD, lambda: keep_up(reading=True))
    try:
        yield keep_up
    finally:
        command.copy_output = None
        loop.remove_reader(KEYBOARD)
        with suppress(termios.error):
            termios.tcsetattr(KEYBOARD, termios.TCSANOW, modes)
