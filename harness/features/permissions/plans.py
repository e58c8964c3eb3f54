"""Offers to run a plan, here or in a fresh session."""

import asyncio
import re
from typing import get_args

from agent.model import Tier
from harness.events import Answer, Event, Idle, Option, Question, TurnBegan
from harness.features.permissions.modes import mode_for_plans
from harness.log.entries import Item, TurnEnded
from harness.session.session import Launcher, Session

# A short answer or a question back is no plan.
_STEP = re.compile(r"^\s*(?:\d+[.)]|[-*+]|#+|\**step \d+\W*)\s", re.MULTILINE | re.IGNORECASE)
_CALLED_A_PLAN = re.compile(r"^\W*(?:\w+\W+){0,4}plan\b(?! mode)", re.MULTILINE | re.IGNORECASE)
FEWEST_STEPS = 2


def is_plan(text: str) -> bool:
    return len(_STEP.findall(text)) >= FEWEST_STEPS or bool(_CALLED_A_PLAN.search(text))


class Plans:
    def __init__(self, session: Session, launcher: Launcher) -> None:
        self._session, self._launcher = session, launcher
        self._reply = ""
        self._offer: asyncio.Task[None] | None = None

    def follow(self, event: Event) -> None:
        session = self._session
        match event:
            case Item(source="reply"):
                self._reply = event.message.text
            case TurnBegan() if self._offer:
                self._offer.cancel()
            case TurnEnded() if event.outcome != "done":
                self._reply = ""
            case Idle():
                plan, self._reply = self._reply, ""
                if session.mode == "plan" and session.events.interactive and is_plan(plan):
                    self._offer = session.spawn(self._ask(plan))

    async def _ask(self, plan: str) -> None:
        session, mode = self._session, mode_for_plans(self._session)
        runs = (
            Option("here", "Run it here", f"in {mode} mode, with all that was read"),
            *(Option(tier, f"Run it in a fresh session on {tier}", "starts from the plan") for tier in get_args(Tier)),
        )
        answer, edited = await self._answer(runs, plan)
        self._offer, plan = None, edited or plan
        if answer is None or answer.key == "no":
            if answer and answer.text.strip():
                session.turns.prompt(answer.text)
        elif answer.key == "back":
            session.turns.prompt(f"I edited the plan. Check my version, and go on planning from it.\n\n{plan}")
        elif answer.key == "here":
            session.choices.choose(mode=mode)
            mine = f"I edited the plan. Carry out my version in place of yours.\n\n{edited}"
            session.turns.prompt(mine if edited else "Carry out the plan.")
        else:
            asked = "\n\n".join(item.message.text for item in session.history.branch.said)
            fresh = await self._launcher.open({"tier": answer.key, "mode": mode})
            self._launcher.switch(fresh)
            fresh.turns.prompt(f"Carry out this plan.\n\n{plan}\n\nIt answers what I asked for:\n\n{asked}")

    async def _answer(self, runs: tuple[Option, ...], plan: str) -> tuple[Answer | None, str]:
        """And the plan, if the user has changed it."""
        others = (
            Option("no", "Keep planning", asks="What to change", kind="no"),
            Option("edit", "Edit it first", edits=True),
        )
        while (
            answer := await self._session.ask(Question("Run this plan?", (*runs, *others)))
        ) and answer.key == "edit":
            options = (*runs, Option("back", "Keep planning from this version", kind="no"))
            answer = await self._session.ask(Question("Edit the plan", options, "", plan, "markdown", editable=True))
            if answer and answer.text.strip():
                return answer, answer.text if answer.text.strip() != plan.strip() else ""
        return answer, ""


def install(session: Session, launcher: Launcher) -> None:
    session.events.subscribers.append(Plans(session, launcher).follow)
