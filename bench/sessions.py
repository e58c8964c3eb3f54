"""Plays real sessions through the window, with folding and without, and counts what later calls found missing.

python -m bench.sessions FOLDER [--each]

FOLDER holds Claude Code logs, as .jsonl or .jsonl.gz. Their replies are made again on default settings, at Sonnet
5.6's prices and with no pauses. Reads, edits, writes and to-do lists go through the real tools, on files that are
rebuilt from what the log has shown of them so far. Other calls get their recorded result.
"""

import argparse
import asyncio
import json
import os
import re
import tempfile
from collections import Counter
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import NamedTuple

from agent.events import Delta
from agent.messages import Json, Message, Text
from agent.model import CacheRules, Model, Price, Rates, Usage
from agent.provider import Reply, Request
from bench.recording import RecordedSession, RecordedTool, Step
from harness.events import Answer, Event, Question
from harness.features import goal, loops, machine_tools, outside_changes
from harness.log.journal import Journal
from harness.log.sessions import LOG, header_for
from harness.log.tokens import message_tokens, prefix_tokens
from harness.project import Checkout
from harness.requests.connections import Connection, Connections
from harness.session.session import Session
from harness.settings.load import load_settings
from harness.window.gate import make_item
from harness.window.transcript import call_text

MODEL = Model(
    "bench", "recorded", "messages", 1_000_000, 64_000,
    price=Price(Rates(2, 10, 0.1, 2.5, 4)), cache=CacheRules("markers", 300),
)  # fmt: skip
FLAGS: Json = {"model": MODEL.ref, "endpoints": {"bench": {"base_url": "http://bench.invalid"}}}
# The check has its own idea of a name, so that it does not share the product's blind spots.
PATH = re.compile(r"[\w-]+(?:/[\w.-]+)+\.\w+")
IDENTIFIER = re.compile(r"\b(?=\w*(?:[a-z][A-Z]|[A-Za-z]_[A-Za-z]))[A-Za-z_]\w{3,}")


class Sight(NamedTuple):
    """What one request showed, of what the reply to it used."""

    tokens: int
    edits: list[bool]  # for each edit, whether all the text that it quotes was in view
    names: dict[str, bool]


class Player:
    """Plays the model, and notes what each request shows."""

    interactive = False

    def __init__(self, recorded: RecordedSession) -> None:
        self._recorded, self.steps = recorded, iter(list[Step]())
        self.sights: list[Sight] = []

    async def complete(self, request: Request, on_delta: Callable[[Delta], None]) -> Reply:
        tokens = prefix_tokens(request.system, request.tools) + sum(map(message_tokens, request.messages))
        message = Message("assistant", (Text("Nothing more."),))
        if request.purpose == "step" and (step := next(self.steps, None)):
            self.sights.append(self._sight(request, tokens, step))
            message = self._recorded.perform(step)
        return Reply(message, "end", Usage(0, tokens, 0, 0, message_tokens(message)))

    def _sight(self, request: Request, tokens: int, step: Step) -> Sight:
        view = "\n".join(
            part for message in request.messages for part in (message.text, *map(call_text, message.calls))
        )
        lines, root = {line.strip() for line in view.split("\n")}, f"{self._recorded.folder}/"
        edits = [all(line in lines or line in view for line in map(str.strip, old.split("\n"))) for old in step.quoted]
        used = "\n".join(step.arguments).replace(root, "")
        return Sight(tokens, edits, {name: name in view for name in (*PATH.findall(used), *IDENTIFIER.findall(used))})

    def emit(self, event: Event) -> None:
        pass

    async def ask(self, question: Question) -> Answer | None:
        return None


async def play(log: Path, *, fold: bool) -> tuple[list[Sight], Counter[str]]:
    with tempfile.TemporaryDirectory(prefix="plimsoll-bench-") as scratch:
        root = Path(scratch).resolve() / "repo"
        root.mkdir()
        os.environ["HOME"] = scratch
        recorded, checkout = RecordedSession(log, root), Checkout.at(root)
        settings, player = load_settings(checkout, FLAGS | {"fold": fold}), Player(recorded)
        connections, folder = Connections(settings), Path(scratch) / "session"
        connections.add(Connection(player, MODEL))
        session = Session(Journal(folder / LOG, header_for(folder, root)), checkout, settings, player, connections)
        for feature in (machine_tools, goal, outside_changes):
            feature.install(session)
        loops.install(session, may_ask=False)
        await session.make_ready()
        for name in recorded.tools:
            session.add_tool(RecordedTool(name, recorded))
        try:
            await _play_turns(session, player, recorded)
        finally:
            await session.close()
        notes = sum(item.title == "loop" and item.source == "note" for item in session.history.originals.values())
        rewrites = Counter(getattr(entry, "reason", "") for entry in session.history.entries)
        return player.sights, rewrites + Counter(loop=notes)


async def _play_turns(session: Session, player: Player, recorded: RecordedSession) -> None:
    remaining = 0

    async def stop_where_the_user_did() -> None:
        if not remaining:
            raise asyncio.CancelledError

    def counted(steps: list[Step]) -> Iterator[Step]:
        nonlocal remaining
        for step in steps:
            remaining -= 1
            yield step

    async def go_on_as_recorded() -> bool:
        if remaining:
            session.note("Go on.")
        return bool(remaining)

    session.seams.before_request.append(stop_where_the_user_did)
    session.seams.before_stop.append(go_on_as_recorded)
    for turn in recorded.turns:
        if turn.steps:
            remaining, player.steps = len(turn.steps), counted(turn.steps)
            session.turns.prompt(turn.message)
            await session.turns.wait()
            assert not remaining, session.turns.last
        else:
            session.append(make_item("user", turn.message))


def compare(folded: list[Sight], whole: list[Sight]) -> Counter[str]:
    """An edit or a name is lacking if it was in view without folding, and not with it."""
    counts = Counter[str]()
    for ours, plain in zip(folded, whole, strict=True):
        counts.update(steps=1, folded=ours.tokens, whole=plain.tokens, edits=len(plain.edits))
        counts["edits_lacking"] += sum(had and not has for has, had in zip(ours.edits, plain.edits, strict=True))
        counts["names"] += sum(plain.names.values())
        counts["names_lacking"] += sum(had and not ours.names[name] for name, had in plain.names.items())
    return counts


def figures(counts: Counter[str]) -> Json:
    return {
        "window_ratio": round(counts["folded"] / counts["whole"], 3),
        "edits_lacking": round(counts["edits_lacking"] / max(1, counts["edits"]), 4),
        "names_lacking": round(counts["names_lacking"] / max(1, counts["names"]), 4),
        **{
            name: counts[name] for name in ("sessions", "steps", "edits", "names", "folds", "checkpoints", "loop_notes")
        },
    }


async def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m bench.sessions", description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--each", action="store_true", help="also print a line for each session")
    options, totals = parser.parse_args(), Counter[str]()
    if not (logs := sorted([*options.folder.glob("*.jsonl"), *options.folder.glob("*.jsonl.gz")])):
        parser.error(f"{options.folder} holds no .jsonl or .jsonl.gz file")
    for name in [name for name in os.environ if name.startswith("XDG_")]:
        del os.environ[name]
    for log in logs:
        (folded, rewrites), (whole, _) = await play(log, fold=True), await play(log, fold=False)
        counts = compare(folded, whole) + Counter(
            sessions=1, folds=rewrites["fold"], checkpoints=rewrites["checkpoint"], loop_notes=rewrites["loop"]
        )
        totals += counts
        if options.each and counts["steps"]:
            print(json.dumps({"log": log.name} | figures(counts)), flush=True)
    print(json.dumps(figures(totals)))


if __name__ == "__main__":
    asyncio.run(main())
