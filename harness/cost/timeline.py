"""The session step by step, from its log alone: what filled the window, its dollars and time, and what happened."""

from collections import Counter
from collections.abc import Iterable

from msgspec import Struct

from agent.text import one_line
from harness.cost.prices import total
from harness.cost.timing import Times, add_up
from harness.log.entries import Charge, Entry, Item, Reason, Record, Rewind, Rewrite
from harness.log.history import History
from harness.log.records import LAPS, Lap


class TimelineStep(Struct):
    """One answered request. Every other request is billed to a step, so the steps add up to the session's bill."""

    at: float
    tokens: int
    window: int
    sources: dict[str, int]  # "system" and each item source; estimated shares of `tokens`
    dollars: float | None  # with the checkpoint and failures before it, and the subagents and refreshes after it
    miss: str | None = None  # the cause, unless that was its own rewrite
    miss_dollars: float | None = None
    rewrite: Reason | None = None  # what changed the history just before it
    agents: tuple[str, ...] = ()  # subagents that made requests before the next step
    item: int = 0  # the id of its reply; 0 if that was void, or a rewind has taken it out
    calls: tuple[tuple[str, str], ...] = ()  # each one's tool and title
    answer: str = ""  # the start of its reply
    laps: tuple[Lap, ...] = ()  # its own, and those of turns before it that got no answer

    @property
    def time(self) -> Times:
        return add_up(self.laps)

    @property
    def checkpoint(self) -> bool:
        return self.rewrite == "checkpoint"

    @property
    def fold(self) -> bool:
        return self.rewrite == "fold"

    @property
    def title(self) -> str:
        return one_line(", ".join(f"{tool} {title}".strip() for tool, title in self.calls)) or self.answer


def timeline(entries: Iterable[Entry]) -> list[TimelineStep]:
    history, steps, sizes = History(), list[TimelineStep](), Counter[str]()
    rewrite: Reason | None = None
    owed: float | None = 0.0  # by the next step
    laps: tuple[Lap, ...] = ()  # the same
    for entry in entries:
        history.apply(entry)
        match entry:
            case Item():
                sizes[entry.source] += entry.tokens
                if steps:
                    _describe(steps[-1], entry, history)
            case Rewrite() | Rewind():
                sizes = sizes_by_source(history.branch.items)
                rewrite = entry.reason if isinstance(entry, Rewrite) else None
            case Charge(purpose="step", agent=None, error=None):
                steps.append(_step(entry, history, sizes, rewrite, total([owed, _billed(entry)])))
                rewrite, owed = None, 0.0
            case Charge() if steps and (entry.agent or entry.purpose not in ("step", "checkpoint")):
                steps[-1].dollars = total([steps[-1].dollars, _billed(entry)])
                if entry.agent and entry.agent not in steps[-1].agents:
                    steps[-1].agents += (entry.agent,)
            case Charge():
                owed = total([owed, _billed(entry)])
            case Record(topic=LAPS.name):
                laps += (LAPS.read(entry),)
                if steps and not steps[-1].laps:
                    steps[-1].laps, laps = laps, ()
    standing = {item.id for item in history.branch.all_items}
    for step in steps:
        step.item = step.item if step.item in standing else 0
    if steps:
        steps[-1].dollars, steps[-1].laps = total([steps[-1].dollars, owed]), steps[-1].laps + laps
    return steps


def sizes_by_source(items: Iterable[Item]) -> Counter[str]:
    sizes = Counter[str]()
    for item in items:
        sizes[item.source] += item.tokens
    return sizes


def _step(
    charge: Charge, history: History, sizes: Counter[str], rewrite: Reason | None, dollars: float | None
) -> TimelineStep:
    tokens, parts = history.tokens(), {"system": history.prefix, **sizes}
    scale = tokens / max(1, sum(parts.values()))
    sources = {source: round(size * scale) for source, size in parts.items()}
    step = TimelineStep(charge.started, tokens, history.window, sources, dollars, rewrite=rewrite)
    if charge.miss and charge.miss != rewrite:
        step.miss, step.miss_dollars = charge.miss, charge.miss_dollars
    return step


def _describe(step: TimelineStep, item: Item, history: History) -> None:
    if item.source == "reply" and not step.item:
        step.item, step.answer = item.id, one_line(item.message.text)
    elif (result := item.message.result) and (call := history.calls.get(result.call_id)):
        step.calls += ((call.name, item.title),)


def _billed(charge: Charge) -> float | None:
    return 0.0 if charge.inherited else charge.dollars
