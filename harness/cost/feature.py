"""The commands about the cache and the bill, and the warmer's place in a session."""

import asyncio
from typing import Literal, cast

from msgspec.structs import replace

from agent.text import show_dollars
from harness.cost.cap import parse_dollars
from harness.cost.meter import cost_meter
from harness.cost.quotes import resume_quote
from harness.cost.warmer import Warmer
from harness.errors import UserError
from harness.events import MetersChanged, Show
from harness.session.commands import Command
from harness.session.session import Session

RECENT_REQUESTS = 20  # /cost fits a screen; `/cost all` has the rest


class Controls:
    def __init__(self, session: Session) -> None:
        self._session = session

    async def cost(self, argument: str) -> None:
        from harness.cost.report import as_json, make_report
        from harness.cost.report_text import as_text

        session, argument = self._session, argument.strip().lower()
        if argument not in ("", "all", "json"):
            raise UserError("Use /cost, /cost all or /cost json.")
        report = await asyncio.to_thread(make_report, [(session.folder, list(session.history.entries))])
        if argument == "json":
            return session.emit(Show(as_json(report)))
        text = as_text(report, None if argument else RECENT_REQUESTS)
        return session.emit(Show(f"{text}\n\n{resume_quote(session)}".strip(), "Cost"))

    async def cache(self, argument: str) -> None:
        session, word = self._session, argument.strip().lower()
        cache = session.settings.cache
        if word in ("auto", "5m", "1h"):
            cache = replace(cache, lifetime=cast(Literal["auto", "5m", "1h"], word))
        elif word in ("on", "off"):
            cache = replace(cache, refresh=word == "on")
        elif word:
            raise UserError("Use /cache auto, 5m or 1h for the lifetime, and /cache on or off for refreshes.")
        session.settings = replace(session.settings, cache=cache)
        session.emit(MetersChanged())
        lines = [f"Lifetime: {cache.lifetime}. Refreshes: {'on' if cache.refresh else 'off'}."]
        if session.history.pin and not session.sender.model.cache.long_lifetime_s:
            lines.append("This model has no choice of lifetimes.")
        lines.append(resume_quote(session) + " A refresh is planned." * cost_meter(session).keeping_warm)
        session.emit(Show("\n".join(lines).strip(), "Cache"))

    async def cap(self, argument: str) -> None:
        session, word = self._session, argument.strip().lower()
        if word:
            session.sender.cap.set(None if word in ("off", "none") else parse_dollars(word))
        meter = cost_meter(session)
        cap = "There is no cap" if meter.cap is None else f"The cap is {show_dollars(meter.cap)}"
        session.emit(Show(f"{cap}, and {show_dollars(meter.dollars)} is spent."))


def install(session: Session) -> None:
    warmer = session.provide(Warmer(session))
    session.seams.before_request.append(warmer.start)
    session.seams.on_close.append(warmer.stop)
    controls = Controls(session)
    for command in (
        Command("cost", "Show what each request cost, and why", controls.cost, ("usage", "session"), "[all|json]"),
        Command("cache", "Set the cache's lifetime, or its refreshes", controls.cache, usage="[auto|5m|1h|on|off]"),
        Command("cap", "Show or change the cost cap", controls.cap, usage="[DOLLARS|off]"),
    ):
        session.commands.add(command)
