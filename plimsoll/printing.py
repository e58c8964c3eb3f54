"""Print mode: one turn with no screen and nobody to ask."""

import asyncio
import os
import select
import signal
import socket
import stat
import sys
import time
from collections.abc import Coroutine
from pathlib import Path
from typing import Any

from agent.messages import Json
from agent.serialize import encodable, to_json
from agent.text import plain
from agent.tool import Output
from harness.assembly.launch import Launch, open_session
from harness.errors import Outcome, UserError
from harness.events import Answer, Event, Question, Show, Waiting
from harness.log.entries import Charge, Item, Notice, Record, Rewrite, TurnEnded
from harness.session.interface import Pending, SessionHandle, last_answer
from plimsoll.keeper import fork_keeper
from tools.encoding import decode_text
from tui.parting import Parting, let_go

STOP_SIGNALS = (signal.SIGINT, signal.SIGTERM, signal.SIGHUP)
EXIT_CODES: dict[Outcome, int] = {
    "done": 0,
    "failed": 1,
    "max_cost": 3,
    "max_steps": 4,
    "refused": 5,
    "blocked": 5,
    "stuck": 6,
    "check_failed": 7,
    "interrupted": 130,
}
SILENT_INPUT_S = 3.0  # after this, say what the wait is for
SILENT_SOCKET_S = 30.0  # Node and other parents hand over a socket, often never to use or close it
QUIET_WAIT_S = 2.0  # a shorter back-off is not worth a line in a script's log
CHUNK_BYTES = 1 << 20
PROMPT_BYTES = 4_000_000  # a piped prompt is logged whole; a larger one is attached instead


class Printer:
    interactive = False

    def __init__(self, output_format: str) -> None:
        self._format = output_format
        self.session: SessionHandle | None = None
        self.answer = ""
        self.charges: list[Charge] = []
        self.notices: list[Notice] = []
        self.until: Json | None = None  # the receipt of a check
        self.error = ""  # of a slash command
        self.write_error: OSError | None = None  # a closed pipe or a full disk
        self._said: list[Item] = []

    def emit(self, event: Event) -> None:
        if self._format == "stream-json":
            self._write(to_json(event))
        match event:
            case Item(source="reply" | "note"):
                self._said.append(event)
            case TurnEnded():
                self.answer = last_answer(self._said)
            case Charge():
                self.charges.append(event)
            case Notice():
                self.notices.append(event)
                if event.level != "info" or event.topic == "until":
                    _tell(event.text)
            case Record(topic="until"):
                self.until = event.data
            case Rewrite(reason="restart"):
                self._said.clear()
                _tell(event.label)
            case Rewrite():
                _tell(event.label)
            case Show(level="info"):
                self.answer = event.text
            case Show():
                self.error = event.text if event.level == "error" else self.error
                _tell(event.text)
            case Waiting(until=float(until)) if until - time.time() > QUIET_WAIT_S:
                _tell(event.reason)

    async def ask(self, question: Question) -> Answer | None:
        return None

    def switch(self, session: SessionHandle) -> None:
        raise UserError("That command opens another session, which needs the TUI.")

    def finish(self, session: SessionHandle, ended: TurnEnded) -> None:
        if ended.message and ended.message != self.error:
            kept = " Your message is saved; go on with --continue." if session.on_disk else ""
            _tell(ended.message.rstrip(".") + "." + (kept if ended.outcome == "failed" else ""))
        if self._format != "text":
            self._write(to_json(self._result(session, ended)))
        elif self.answer and ended.outcome != "failed":
            self._write((plain(self.answer) if sys.stdout.isatty() else self.answer).encode(errors="replace"))

    def _result(self, session: SessionHandle, ended: TurnEnded) -> Json:
        meters = session.meters()
        answered = [charge for charge in self.charges if not charge.error]
        own = [charge for charge in answered if not charge.agent]
        prices = [charge.dollars for charge in self.charges]
        usage = {
            name: [getattr(charge.usage, name) for charge in answered]
            for name in ("uncached", "read", "write", "output")
        }
        return {
            "type": "result",
            "outcome": ended.outcome,
            "result": self.answer,
            "error": ended.message or None,
            "session": session.id,
            "workspace": encodable(str(session.checkout.root)),
            "branch": session.checkout.branch,
            "model": meters.model,
            "served": own[-1].served if own else None,
            "fallback": any(charge.fallback for charge in self.charges),
            "steps": sum(charge.purpose == "step" for charge in own),
            "usage": {name: None if None in counts else sum(counts) for name, counts in usage.items()}
            | {"estimated": any(charge.usage.estimated for charge in answered)},
            "dollars": None if None in prices else sum(filter(None, prices), 0.0),
            "session_dollars": meters.cost.dollars,
            "api_equivalent": meters.cost.api_equivalent,
            "until": self.until,
            "denials": [notice.text for notice in self.notices if notice.topic == "denied"],
        }

    def _write(self, line: bytes) -> None:
        if self.write_error:
            return
        try:
            sys.stdout.buffer.write(line + b"\n")
            sys.stdout.buffer.flush()
        except OSError as error:
            self.write_error = error
            if self.session:
                self.session.interrupt()


def print_mode(prompt: str, launch: Launch, output_format: str, keep_jobs: bool) -> int:
    printer, keeper = Printer(output_format), fork_keeper() if keep_jobs else None
    code = asyncio.run(_run(prompt, launch, printer, keeper))
    if error := printer.write_error:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())  # or the flush at exit complains
        raise error if isinstance(error, BrokenPipeError) else UserError(f"Cannot write the output: {error.strerror}.")
    return code


async def _run(prompt: str, launch: Launch, printer: Printer, keeper: socket.socket | None) -> int:
    loop = asyncio.get_running_loop()

    def caller_killed(line: socket.socket) -> None:
        loop.remove_reader(line)
        signal.raise_signal(signal.SIGTERM)

    def stay_behind(line: socket.socket, code: int) -> None:
        loop.remove_reader(line)
        os.chdir("/")
        let_go(line, Parting(code))

    if keeper:
        loop.add_reader(keeper, caller_killed, keeper)
    session = printer.session = await open_session(launch, printer)
    try:
        if not prompt.startswith("/"):
            session.preload()
        text = _with_stdin(session, prompt)
        ended = await _until_signalled(session, session.run(text) if prompt else _send(session, text))
        ended = ended or TurnEnded("failed" if printer.error else "done", printer.error)
        await session.before_exit()
        if not printer.write_error:
            printer.finish(session, ended)
        code = EXIT_CODES[ended.outcome]
        if keeper and ended.outcome != "interrupted" and not printer.write_error and session.left_running:
            _tell(f"Jobs are left running. To end them: kill {os.getpid()}")
            await _until_signalled(session, session.close(keep_jobs=lambda: stay_behind(keeper, code)))
        return code
    finally:
        await session.close()
        await session.disconnect()


async def _send(session: SessionHandle, message: str) -> TurnEnded | None:
    """Piped text is a message even if it begins with ! or /, since it may be anybody's."""
    session.send(message)
    return await session.wait()


async def _until_signalled(session: SessionHandle, work: Coroutine[Any, Any, TurnEnded | None]) -> TurnEnded | None:
    """A signal stops a command, such as /compact or /spawn, as it does a turn."""
    task = asyncio.create_task(work)

    def stop() -> None:
        session.interrupt()
        task.cancel()

    for number in STOP_SIGNALS:
        asyncio.get_running_loop().add_signal_handler(number, stop)
    await asyncio.wait([task])
    await session.wait()
    return TurnEnded("interrupted") if task.cancelled() else task.result()


def _with_stdin(session: SessionHandle, prompt: str) -> str:
    """Piped input is attached to the prompt, through the gate; or is the prompt, when there is no other."""
    body = _piped(session, patient=not prompt)
    if not prompt and isinstance(body, Path) and body.stat().st_size <= PROMPT_BYTES:
        spool, body = body, body.read_bytes()
        spool.unlink()
    if prompt and body:
        session.attach(Pending("attachment", Output(body, head="[Plimsoll] Piped to you on standard input:"), "stdin"))
    elif isinstance(body, Path):
        session.attach(Pending("attachment", Output(body, head="[Plimsoll] The user's message:"), "stdin"))
        return "Do what the message above asks."
    prompt = prompt or (decode_text(body) if isinstance(body, bytes) else "")
    if not prompt.strip():
        raise UserError("Give a prompt after -p, or pipe one in.")
    return prompt


def _piped(session: SessionHandle, patient: bool) -> bytes | Path:
    if sys.stdin.isatty() or not (patient or _input_comes()):
        return b""
    spool = session.new_spool()
    while (chunk := os.read(0, CHUNK_BYTES)) and not spool.full:
        spool.write(chunk)
    body = spool.finish()
    if spool.full:
        if isinstance(body, Path):
            body.unlink()
        raise UserError(
            "Standard input does not fit the store (budgets.value_bytes) or the disk. Name the file instead."
        )
    return body


def _input_comes() -> bool:
    if select.select([0], [], [], SILENT_INPUT_S)[0]:
        return True
    _tell("Waiting for standard input. Close it, or add </dev/null, if there is none.")
    if not stat.S_ISSOCK(os.fstat(0).st_mode) or select.select([0], [], [], SILENT_SOCKET_S - SILENT_INPUT_S)[0]:
        return True
    _tell(f"No input came in {SILENT_SOCKET_S:g} s. Going on without it; none will be taken from now on.")
    with socket.socket(fileno=os.dup(0)) as source:
        source.shutdown(socket.SHUT_RD)  # so that a later write fails, and its sender knows
    return False


def _tell(text: str) -> None:
    print(f"plimsoll: {plain(text)}", file=sys.stderr)
