"""The time that a user waits on Plimsoll's account, beside a released commit: `python -m bench.waiting`.

The TUI plays a recorded shape against the fake provider, which stands in for the vendors' own hosts behind a slow link.
A step's wait runs from the end of one reply, or from Enter, to the arrival of the next request, less the link's delay.
It holds uploads, handshakes, refused shortcuts, summaries that are waited for, and all of Plimsoll's own work.

The link and Plimsoll run in real time. Replies, commands and summaries take their usual times on a clock that skips
ahead. Plimsoll reads that clock too, so caches and connections age as they would.
"""

import argparse
import functools
import importlib
import json
import mmap
import subprocess
import sys
import tempfile
import threading
import time
from pathlib import Path
from typing import Any, NamedTuple

from bench.link import ROUND_TRIP_S, Link
from bench.yardstick.__main__ import isolate
from bench.yardstick.actor import Actor, View, to_wire
from bench.yardstick.agents import prepare
from bench.yardstick.ledger import MARK, Json
from bench.yardstick.provider import DIGEST_SIZE
from bench.yardstick.terminal import Terminal
from bench.yardstick.workspace import Workspace

fakes: Any = importlib.import_module("tests.fake")

ROOT = Path(__file__).parents[1]
RELEASED = "4dcb693"
# Medians of 18,555 steps in public logs of Claude Code.
REPLY_S, CHARACTER_S, SUMMARY_S = 3.0, 0.0042, 60.0
CALL_S = {"bash": 2.4, "read": 0.05, "edit": 0.1, "write": 0.1}
STALLED_S = 3  # of real time with a summary due and no step: Plimsoll is waiting for it, so the clock skips to its end
LAUNCHER = """
import mmap, os, time
skipped = memoryview(mmap.mmap(os.open(os.environ.pop("SKIPPED"), os.O_RDWR), 8)).cast("d")
time.time = lambda real=time.time: real() + skipped[0]
from plimsoll.__main__ import main
main()
"""


class Route(NamedTuple):
    dialect: str
    settings: str = ""
    base_url: str = ""


ROUTES = {
    "openai": Route("responses"),
    "threads": Route("messages", settings="[endpoints.anthropic]\nincrements = true\n"),
    "anthropic": Route("messages"),
    "gateway": Route("messages", base_url="https://gateway.invalid"),
}


@functools.lru_cache(maxsize=50_000)
def marks_in(text: str) -> list[str]:
    return MARK.findall(text)


class TimedModel:
    """Answers the fake's requests from the actor, moves the clock, and adds up the waits."""

    def __init__(self, fake: Any, actor: Actor, skipped: "memoryview[float]") -> None:
        self.waits: list[float] = []
        self.summaries = self.summaries_waited_for = 0
        self.turn_done = threading.Event()
        self.entered_at: float | None = None
        self._fake, self._actor, self._skipped, self._play = fake, actor, skipped, actor.play()
        self._clock_moved = threading.Condition()
        self._summary_due: float | None = None
        next(self._play)

    def step(self, request: Any) -> Any:
        if self.entered_at:
            self.waits.append(request.sent.at - self.entered_at - ROUND_TRIP_S / 2)
        else:
            self.waits.append(request.sent.at - self._fake.replied_at["step"] - ROUND_TRIP_S)
        self.entered_at = None
        reply = self._play.send(_view(request))
        tools = [json.loads(block.text) for block in request.blocks if block.kind == "tool"]
        tools = [{"input_schema": tool.get("parameters")} | tool for tool in tools if "name" in tool]
        for number, call in enumerate(reply.calls):
            call.id = str(number)
        calls = [fakes.Call(call.op, to_wire(call, tools)["input"]) for call in reply.calls]
        characters = len(reply.say) + len(reply.think) + sum(len(call.arguments) for call in calls)
        self._skip(REPLY_S + characters * CHARACTER_S + sum(CALL_S[call.op] for call in reply.calls))
        if self._summary_due and self._summary_due <= self._fake.clock():
            time.sleep(0.5)  # it ended during this reply, so it must arrive first
        if not calls:
            self.turn_done.set()
        return fakes.Say(reply.say or ("" if calls else "done"), calls, reply.think or None)

    def summary(self, request: Any) -> str:
        self.summaries += 1
        self._summary_due = due = request.sent.at + SUMMARY_S
        with self._clock_moved:
            while (left := due - self._fake.clock()) > 0:
                if not self._clock_moved.wait(STALLED_S):
                    self.summaries_waited_for += 1
                    self._skip(max(0, left - STALLED_S))
        threading.Timer(0.25, setattr, (self, "_summary_due", None)).start()
        return f"<summary>\n{self._actor.space.prose(DIGEST_SIZE)}\n</summary>"

    def _skip(self, seconds: float) -> None:
        with self._clock_moved:
            self._fake.advance(seconds)
            self._skipped[0] += seconds
            self._clock_moved.notify_all()


def _view(request: Any) -> View:
    """The fake ends a call's id with its place in its reply."""
    last_reply = max((at for at, block in enumerate(request.blocks) if block.role == "assistant"), default=0)
    failed = {block.id.rpartition("_")[2] for block in request.blocks[last_reply:] if block.is_error}
    return View(set().union(*(marks_in(block.text) for block in request.blocks)), failed)


def replay(source: Path, route: Route, options: argparse.Namespace, folder: Path) -> Json:
    shape = json.loads((ROOT / "bench/yardstick/shapes" / f"{options.shape}.json").read_text())
    actor = Actor(shape["turns"][: options.turns], Workspace(folder / "repo", shape["files"], options.seed))
    (settings := folder / "home/.config/plimsoll/settings.toml").parent.mkdir(parents=True)
    settings.write_text(route.settings)
    (clock := folder / "skipped").write_bytes(bytes(8))
    with fakes.FakeProvider() as fake, clock.open("r+b") as file:
        model = TimedModel(fake, actor, memoryview(mmap.mmap(file.fileno(), 8)).cast("d"))
        fake.respond, fake.on_checkpoint = model.step, model.summary
        link = Link(int(fake.url.rpartition(":")[2]))
        env = prepare("plimsoll", route.base_url, "", folder / "repo", folder / "home").env
        env |= fake.stand_in_for(folder, "api.anthropic.com", "api.openai.com", "gateway.invalid")
        env |= {"https_proxy": link.url, "OPENAI_API_KEY": fakes.KEY, "SKIPPED": str(clock), "PYTHONPATH": str(source)}
        command = [sys.executable, "-P", "-c", LAUNCHER, "--model", fakes.REFS[route.dialect]]
        command += ["--window", options.window] if options.window else []
        terminal = Terminal(command, {name: value for name, value in env.items() if value}, folder / "repo")
        try:
            terminal.ready_s()
            for prompt in actor.prompts:
                model.turn_done.clear()
                terminal.submit(prompt)
                model.entered_at, steps = fake.clock(), -1
                while not model.turn_done.wait(30):
                    if steps == (steps := len(model.waits)):
                        raise SystemExit(f"It stalled after {steps} steps: {fake.refused or terminal.output[-2000:]!r}")
                time.sleep(0.5)
        finally:
            terminal.close()
    return {
        "wait_s": round(sum(model.waits), 1),
        "steps": len(model.waits),
        "increments": sum(bool(step.sent.continues) for step in fake.steps),
        "median_wait_ms": round(sorted(model.waits)[len(model.waits) // 2] * 1000),
        "uploaded_mb": round(link.uploaded / 1e6, 1),
        "summaries": model.summaries,
        "summaries_waited_for": model.summaries_waited_for,
        "bill": round(fake.bill, 2),
        "faults": sorted({*actor.faults, *fake.refused}),
    }


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m bench.waiting", description=__doc__)
    parser.add_argument("--route", action="append", choices=ROUTES, help="all, if none is named")
    parser.add_argument("--shape", default="refactor", choices=["refactor", "interactive", "autonomous"])
    parser.add_argument("--window", help="as for plimsoll")
    parser.add_argument("--turns", type=int, help="replay only the first N turns")
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--beside", default=RELEASED, help="a commit, or an empty string for none")
    options = parser.parse_args()
    isolate()

    def measure(source: Path, route: Route) -> Json:
        with tempfile.TemporaryDirectory(prefix="waiting-", ignore_cleanup_errors=True) as folder:
            return replay(source, route, options, Path(folder))

    with tempfile.TemporaryDirectory() as earlier:
        if options.beside:
            archive = subprocess.run(["git", "archive", options.beside], cwd=ROOT, capture_output=True, check=True)
            subprocess.run(["tar", "x", "-C", earlier], input=archive.stdout, check=True)
        before: dict[str, Json] = {}  # by protocol, since that commit sends the same bytes on every route
        for name in options.route or ROUTES:
            dialect = ROUTES[name].dialect
            if options.beside and dialect not in before:
                before[dialect] = measure(Path(earlier), Route(dialect))
                print(json.dumps({"commit": options.beside, "protocol": dialect} | before[dialect]), flush=True)
            figures = measure(ROOT, ROUTES[name])
            ratio = {"ratio": round(figures["wait_s"] / before[dialect]["wait_s"], 3)} if before else {}
            print(json.dumps({"route": name} | ratio | figures), flush=True)


if __name__ == "__main__":
    main()
