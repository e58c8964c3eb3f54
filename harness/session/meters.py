"""A snapshot of everything that the meters show. An interface takes one when an event has made its own stale."""

from __future__ import annotations

from collections import Counter
from typing import TYPE_CHECKING

from msgspec import Struct

from agent.model import Effort, Tier
from harness.context.goal import Todo, todos
from harness.cost.meter import CostMeter, cost_meter
from harness.log.history import anchors, size_of
from harness.settings.schema import Mode

if TYPE_CHECKING:
    from harness.session.session import Session

FORECAST_STEPS = 20  # recent steps whose growth is projected


class ContextMeter(Struct, frozen=True):
    tokens: int = 0
    estimated: bool = True  # part of `tokens` has not been reported yet
    window: int = 0
    line: int = 0
    sources: dict[str, int] = {}  # "system" and each item source; shares of `tokens`, always estimates
    scale: float = 1.0  # multiply an item's `tokens` or `saved` by this
    steps_to_line: int | None = None


class AgentRow(Struct, frozen=True):
    name: str
    brief: str
    model: str
    tokens: int
    window: int
    dollars: float | None
    running: bool


class Meters(Struct, frozen=True):
    mode: Mode
    model: str | None = None  # None until the first message pins it
    tier: Tier | None = None
    effort: Effort | None = None
    context: ContextMeter = ContextMeter()
    cost: CostMeter = CostMeter()
    todos: tuple[Todo, ...] = ()
    agents: tuple[AgentRow, ...] = ()


def read_meters(session: Session) -> Meters:
    pin = session.history.pin
    if pin is None:
        return Meters(session.mode, cost=CostMeter(cap=session.settings.max_cost))
    agents = tuple(_agent_row(name, child) for name, child in session.children.items() if child.history.pin)
    plan = tuple(todos(session.history.branch))
    return Meters(
        session.mode, pin.model.ref, pin.tier, pin.effort, _context(session), cost_meter(session), plan, agents
    )


def _context(session: Session) -> ContextMeter:
    window, history, branch = session.window, session.history, session.history.branch
    sizes = Counter({"system": history.prefix})
    replies = []
    for at, item in enumerate(branch.items):
        sizes[item.source] += item.tokens
        if item.source == "reply":
            replies.append(at)
    tokens, step = window.tokens, branch.last_step
    recent = replies[-FORECAST_STEPS:]
    growth = window.scaled(size_of(branch.items[recent[0] :])) / len(recent) if len(recent) > 2 else 0
    # A reply's size is reported too, as the output of the request that made it.
    reported = step and anchors(step) and all(item.source == "reply" for item in branch.items[step.sent :])
    return ContextMeter(
        tokens=tokens,
        estimated=not reported,
        window=window.size,
        line=window.line,
        sources={source: round(size * tokens / window.estimate) for source, size in sizes.items()},
        scale=history.scale,
        steps_to_line=max(0, round((window.line - tokens) / growth)) if growth else None,
    )


def _agent_row(name: str, child: Session) -> AgentRow:
    brief = next((prompt.text for prompt in child.history.prompts.values()), "")
    window = child.window
    return AgentRow(
        name, brief, window.pin.model.ref, window.tokens, window.size, cost_meter(child).dollars, child.turns.busy
    )
