"""`python -m bench.board`: eight sessions in one TUI, each 100 steps in, beside eight Claude Codes. Linux only.

Every session replays the start of the `refactor` shape, one after another, and stays open.
"""

import contextlib
import itertools
import json
import os
import random
import re
import shutil
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from statistics import median, quantiles

from bench.tui import CHUNKS_A_SECOND, KEYS, Figures, Model
from bench.yardstick.__main__ import isolate
from bench.yardstick.actor import Actor
from bench.yardstick.agents import Launch, prepare
from bench.yardstick.provider import Handler, Provider
from bench.yardstick.terminal import Terminal, kill_all
from bench.yardstick.workspace import Workspace

SESSIONS, STEPS, SAVED = 8, 100, 2_000
MODEL, STREAM_S, PATIENCE_S = "claude-sonnet-5-6", 25, 120
BOARD_KEY, DOWN, DRAFT = "\x11", "\x1b[B", "ẞ"
TARGETS = {"switch, ms": 50, "echo while all stream, ms": 10, "resident memory / Claude Code's": 0.3}


class ReplayThenStream(Handler, Model):
    streaming = False

    def do_POST(self) -> None:
        if not self.streaming:
            return Handler.do_POST(self)
        self.rfile.read(int(self.headers["content-length"]))
        self.close_connection = True
        return self.stream(MODEL, CHUNKS_A_SECOND * STREAM_S)


def stage(name: str, folder: Path) -> tuple[Provider, Launch, int]:
    """The last is how many turns each session takes."""
    shape = json.loads((Path(__file__).parent / "yardstick/shapes/refactor.json").read_text())
    turns, left = [], STEPS
    for turn in shape["turns"]:
        if left:  # a turn keeps its last step, which ends it
            turns.append(turn | {"steps": turn["steps"][:-1][: left - 1] + turn["steps"][-1:]})
            left -= len(turns[-1]["steps"])
    provider = Provider(Actor(turns * SESSIONS, Workspace(folder / "repo", shape["files"], 1)))
    provider.RequestHandlerClass = ReplayThenStream
    (folder / "home").mkdir()
    return provider, prepare(name, provider.url, MODEL, folder / "repo", folder / "home"), len(turns)


def play(terminal: Terminal, provider: Provider, prompts: list[str]) -> None:
    for prompt in prompts:
        provider.turn_done.clear()
        terminal.submit(prompt)
        if not provider.turn_done.wait(PATIENCE_S):
            raise TimeoutError(f"a turn stalled: {provider.refusals[:1]} {bytes(terminal.output[-1500:])!r}")
        time.sleep(0.5)


def memory(terminals: list[Terminal]) -> Figures:
    """The resident size counts a shared page in each process that has it. The proportional size counts it once."""
    sizes = {"Rss": 0, "Pss": 0}
    for pid in (pid for terminal in terminals for pid in terminal.family()):
        with contextlib.suppress(OSError):
            for name, size in re.findall(r"(?m)^([RP]ss): +(\d+)", Path(f"/proc/{pid}/smaps_rollup").read_text()):
                sizes[name] += int(size)
    return {"resident memory, MB": sizes["Rss"] * 1024 / 1e6, "proportional memory, MB": sizes["Pss"] * 1024 / 1e6}


def timed_ms(terminal: Terminal, keys: str, shown: str) -> float:
    if (seconds := terminal.echo_s(keys, PATIENCE_S, shown)) is None:
        raise TimeoutError(f"never showed {shown!r}: {bytes(terminal.output[-1500:])!r}")
    return seconds * 1000


def visit_all(terminal: Terminal, keys: str) -> tuple[list[float], list[float]]:
    """The times to open the board, and to switch to its last row, where the keys are then typed."""
    opening, switching = [], []
    for _ in range(SESSIONS):
        opening.append(timed_ms(terminal, BOARD_KEY, "new here"))
        terminal.type(DOWN * SESSIONS)
        time.sleep(0.2)
        switching.append(timed_ms(terminal, "\r", DRAFT))
        time.sleep(0.1)
        terminal.type(keys)
    return opening, switching


def echoes_ms(terminal: Terminal, seconds: float) -> list[float]:
    times, until = [], time.monotonic() + seconds
    for key in itertools.takewhile(lambda key: time.monotonic() < until, itertools.cycle(KEYS)):
        times.append(timed_ms(terminal, key, key))
        time.sleep(0.04)
        terminal.type("\x7f")
        time.sleep(random.uniform(0.04, 0.1))
    return times


def plimsoll_figures(folder: Path) -> Figures:
    provider, launch, turns = stage("plimsoll", folder)
    with contextlib.closing(Terminal(launch.interactive, launch.env, folder / "repo")) as terminal:
        terminal.ready_s()
        for number in range(SESSIONS):
            if number:
                timed_ms(terminal, BOARD_KEY, "new here")
                timed_ms(terminal, "h", "pins the model")
            play(terminal, provider, provider.actor.prompts[number * turns :][:turns])
            terminal.type(DRAFT)
        figures = {"steps a session": provider.kinds["step"] / SESSIONS} | memory([terminal])
        ReplayThenStream.streaming = True
        opening, switching = visit_all(terminal, f"\r{DRAFT}")  # a session that is at work moves up the board
        figures |= {"board opens, ms": median(opening), "switch, ms": median(switching)}
        figures |= {"slowest switch, ms": max(switching)}
        time.sleep(1)
        before, echoes = terminal.usage()[1], echoes_ms(terminal, 8)
        figures["CPU while all stream, %"] = (terminal.usage()[1] - before) / 8 * 100
        timed_ms(terminal, BOARD_KEY, "new here")
        timed_ms(terminal, BOARD_KEY, f"{SESSIONS - 1} running")  # they are all still at it
        figures |= {"echo while all stream, ms": median(echoes), "its p95, ms": quantiles(echoes, n=20)[-1]}
        started = terminal.family()  # once attached to, the sessions outlive both terminals
        with contextlib.closing(Terminal(["plimsoll", "attach", session_id(folder)], launch.env, folder)) as other:
            figures["attach, until the prompt shows, ms"] = timed_ms(other, "", DRAFT)
            figures["echo when attached, ms"] = median(echoes_ms(other, 2))
        ReplayThenStream.streaming = False
    kill_all(started)
    return figures | listing_ms(folder, launch)


def session_id(folder: Path) -> str:
    return next((folder / "home").rglob("log.jsonl")).parent.name


def listing_ms(folder: Path, launch: Launch) -> Figures:
    """Of copies of the first hundred entries of a log."""
    log = next((folder / "home").rglob("log.jsonl"))
    start = b"".join(log.read_bytes().splitlines(keepends=True)[:100])
    for number in range(SAVED):
        (copy := log.parent.with_name(f"20270101-{number:08}")).mkdir()
        (copy / log.name).write_bytes(start)
    figures = {}
    for name in ("not indexed", "indexed"):
        with contextlib.closing(Terminal(launch.interactive, launch.env, folder / "repo")) as terminal:
            timed_ms(terminal, "", "pins the model")
            figures[f"{SAVED:,} saved, {name}: the board, ms"] = timed_ms(terminal, BOARD_KEY, "closed")
            timed_ms(terminal, BOARD_KEY, "pins the model")
            figures[f"{SAVED:,} saved, {name}: /resume, ms"] = timed_ms(terminal, "/resume\r", "ctrl+f")
        for index in log.parents[1].glob("*/summary.json") if name == "not indexed" else ():
            index.unlink()
        began = time.monotonic()
        subprocess.run(["plimsoll", "sessions"], cwd=folder / "repo", env=launch.env, check=True, capture_output=True)
        figures[f"{SAVED:,} saved, {name}: the command, ms"] = (time.monotonic() - began) * 1000
    return figures


def claude_figures(folder: Path) -> Figures:
    provider, launch, turns = stage("claude", folder)
    with contextlib.ExitStack() as stack:
        terminals = []
        for number in range(SESSIONS):
            terminals.append(terminal := Terminal(launch.interactive, launch.env, folder / "repo"))
            stack.callback(terminal.close)
            terminal.ready_s()
            play(terminal, provider, provider.actor.prompts[number * turns :][:turns])
        return {"steps a session": provider.kinds["step"] / SESSIONS} | memory(terminals)


def main() -> None:
    isolate()
    sys.setswitchinterval(0.0005)  # the streams are served by threads of the process that keeps the time
    os.environ["PATH"] = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    with tempfile.TemporaryDirectory(prefix="plimsoll-bench-", ignore_cleanup_errors=True) as name:
        ours = plimsoll_figures(Path(name, "ours"))
        theirs = claude_figures(Path(name, "theirs")) if shutil.which("claude") else {}
    for kind in ("resident", "proportional") if theirs else ():
        ours[f"{kind} memory / Claude Code's"] = ours[f"{kind} memory, MB"] / theirs[f"{kind} memory, MB"]
    print(f"{'':44}{'Plimsoll':>9}{'Claude Code':>13}{'target':>8}    load {os.getloadavg()[0]:.1f}")
    for figure, value in ours.items():
        beside, target = f"{theirs[figure]:.0f}" if figure in theirs else "", TARGETS.get(figure)
        print(f"{figure:44}{value:9.2f}{beside:>13}{target or '':>8}{'  missed' if target and value > target else ''}")


if __name__ == "__main__":
    main()
