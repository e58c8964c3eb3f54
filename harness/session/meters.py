"""A snapshot of everything that the meters show. An interface takes one when an event has made its own stale."""

import math
from collections import Counter

from msgspec import Struct
from msgspec.structs import replace

from agent.figures import show_dollars
from agent.model import FREE, Effort, Service, Tier
from harness.cost.cache import Cached, next_dollars
from harness.cost.timing import Pace
from harness.cost.totals import Bar, totals_of
from harness.log.records import TODOS, Todo
from harness.log.tokens import CHARACTERS_A_TOKEN
from harness.session.session import Session
from harness.settings.schema import Mode
from tools.jobs import JobRow

__all__ = ["AgentRow", "Bar", "ContextMeter", "CostMeter", "JobRow", "Meters", "Todo", "cost_meter", "read_meters"]


class ContextMeter(Struct, frozen=True):
    tokens: int = 0
    estimated: bool = True  # part of `tokens` has not been reported yet
    window: int = 0
    line: int = 0
    sources: dict[str, int] = {}  # "system" and each item source; shares of `tokens`, always estimates
    scale: float = 1.0  # multiply an item's `tokens` or `saved` by this
    steps_to_line: int | None = None


class CostMeter(Struct, frozen=True):
    """None means unknown, and is never shown as zero."""

    dollars: float | None = 0.0  # subagents included
    estimated: bool = False  # some request reported no usage
    api_equivalent: bool = False  # a plan pays, and dollars are what the API would have charged
    cap: float | None = None
    hit_share: float | None = None  # of all prompt tokens so far
    last_read: int | None = None  # cached tokens of the latest request, as the server reported them
    expires_at: float | None = None
    keeping_warm: bool = False  # a refresh is planned before then
    next_warm: float | None = None  # dollars for the next request's prompt, unless it is free
    next_cold: float | None = None
    new_task: float | None = None  # the same for the first request of a new task
    bars: tuple[Bar, ...] = ()  # the latest requests, oldest first
    free: bool = False  # the model is, and nothing else has been paid for
    service: Service = "standard"  # all prices here are its own
    fallback: str | None = None  # a banner, while another model than the pinned one answers

    @property
    def label(self) -> str:
        return "free" if self.free else "~" * self.estimated + show_dollars(self.dollars)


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
    effort: Effort | None = None  # the one in force
    context: ContextMeter = ContextMeter()
    cost: CostMeter = CostMeter()
    todos: tuple[Todo, ...] = ()
    agents: tuple[AgentRow, ...] = ()
    jobs: tuple[JobRow, ...] = ()  # those that have ended too
    pace: Pace | None = None

    def streaming(self, characters: int) -> "Meters":
        """With a reply that has come this far."""
        context = self.context
        if not (tokens := characters // CHARACTERS_A_TOKEN):
            return self
        sources = context.sources | {"reply": context.sources.get("reply", 0) + tokens}
        return replace(self, context=replace(context, tokens=context.tokens + tokens, estimated=True, sources=sources))


def read_meters(session: Session) -> Meters:
    pin, jobs = session.history.pin, session.jobs.rows()
    if pin is None:
        return Meters(session.mode, cost=CostMeter(cap=session.settings.max_cost), jobs=jobs)
    agents = tuple(_agent_row(name, child) for name, child in session.subagents.items() if child.history.pin)
    plan = tuple(session.history.branch.latest(TODOS) or ())
    return Meters(
        session.mode,
        pin.model.ref,
        pin.tier,
        session.history.effort,
        _context(session),
        cost_meter(session),
        plan,
        agents,
        jobs,
        totals_of(session.history).pace,
    )


def cost_meter(session: Session) -> CostMeter:
    history, settings = session.history, session.settings
    if history.pin is None:
        return CostMeter(cap=settings.max_cost)
    totals, warmer, model = totals_of(history), session.warmer, session.sender.model
    held, tokens, step = warmer.held(), session.window.tokens, totals.step
    banner, is_free = None, model.price == FREE
    if step and step.fallback and not step.inherited:
        stand_in = step.served if step.asked == model.ref else step.asked
        banner = f"{stand_in} is answering in place of {model.ref}"
    return CostMeter(
        dollars=totals.dollars,
        api_equivalent=model.on_plan,
        estimated=totals.estimated,
        cap=settings.max_cost,
        hit_share=totals.read / totals.measured if totals.measured else None,
        last_read=step.usage.read if step and not step.usage.estimated else None,
        expires_at=held.expires_at,
        keeping_warm=warmer.plan() is not None,
        next_warm=None if is_free else next_dollars(history, model, settings.cache, held, -math.inf, tokens),
        next_cold=None if is_free else next_dollars(history, model, settings.cache, Cached(), 0, tokens),
        new_task=session.sender.quotes.new_task_dollars(),
        bars=tuple(totals.bars),
        free=is_free and totals.dollars == 0,
        service=model.service,
        fallback=banner,
    )


def _context(session: Session) -> ContextMeter:
    window, history, branch = session.window, session.history, session.history.branch
    sizes = Counter({"system": history.prefix})
    for item in branch.items:
        sizes[item.source] += item.tokens
    tokens, step, growth = window.tokens, branch.anchor, window.growth
    # A reply's size is reported too, as the output of the request that made it.
    reported = step and all(item.source == "reply" for item in branch.items[step.sent :])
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
