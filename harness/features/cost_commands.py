"""The commands about the cache and the bill, and the warmer's place in a session."""

import asyncio

from agent.figures import show_dollars
from harness.errors import UserError
from harness.events import Show
from harness.requests.cap import parse_dollars
from harness.session.commands import Command
from harness.session.meters import cost_meter
from harness.session.session import Session
from harness.session.tasks import tried_in

RECENT_REQUESTS = 20  # /cost fits a screen; `/cost all` has the rest


class CostCommands:
    def __init__(self, session: Session) -> None:
        self._session = session

    async def cost(self, argument: str) -> None:
        from harness.cost.report import as_json, make_report
        from harness.cost.report_text import as_text

        session, argument = self._session, argument.strip().lower()
        if argument not in ("", "all", "json"):
            raise UserError("Use /cost, /cost all or /cost json.")
        report = await asyncio.to_thread(make_report, [(session.folder, list(session.history.entries))], tried_in)
        if argument == "json":
            return session.emit(Show(as_json(report)))
        text = as_text(report, None if argument else RECENT_REQUESTS)
        return session.emit(Show(f"{text}\n\n{self._next_message()}".strip(), "Cost"))

    async def cache(self, argument: str) -> None:
        session, word = self._session, argument.strip().lower()
        if word in ("auto", "5m", "1h"):
            session.choices.choose(cache={"lifetime": word})
        elif word in ("on", "off"):
            session.choices.choose(cache={"refresh": word == "on"})
        elif word:
            raise UserError("Use /cache auto, 5m or 1h for the lifetime, and /cache on or off for refreshes.")
        cache = session.settings.cache
        lines = [f"Lifetime: {cache.lifetime}. Refreshes: {'on' if cache.refresh else 'off'}."]
        if session.history.pin and not session.sender.model.cache.long_lifetime_s:
            lines.append("This model has no choice of lifetimes.")
        lines.append(self._next_message() + (" A refresh is planned." if cost_meter(session).keeping_warm else ""))
        session.emit(Show("\n".join(lines).strip(), "Cache"))

    async def cap(self, argument: str) -> None:
        session, word = self._session, argument.strip().lower()
        if word:
            session.choices.choose(max_cost=None if word in ("off", "none") else parse_dollars(word))
        meter = cost_meter(session)
        cap = "There is no cap" if meter.cap is None else f"The cap is {show_dollars(meter.cap)}"
        session.emit(Show(f"{cap}, and {show_dollars(meter.dollars)} is spent."))

    def _next_message(self) -> str:
        history = self._session.history
        return self._session.sender.quotes.next_message() if history.pin and history.branch.items else ""


def install(session: Session) -> None:
    session.seams.before_request.append(session.warmer.start)
    session.seams.on_close.append(session.warmer.stop)
    commands = CostCommands(session)
    for command in (
        Command("cost", "Show what each request cost, and why", commands.cost, ("usage", "session"), "[all|json]"),
        Command("cache", "Set the cache's lifetime, or its refreshes", commands.cache, usage="[auto|5m|1h|on|off]"),
        Command("cap", "Show or change the cost cap", commands.cap, usage="[DOLLARS|off]"),
    ):
        session.commands.add(command)
