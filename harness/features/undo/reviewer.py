"""/review: the diff goes to a subagent that has not seen the conversation."""

from collections.abc import Awaitable, Callable
from functools import partial
from pathlib import Path

from msgspec.structs import replace

from agent.figures import counted, show_dollars, show_tokens
from agent.model import TIERS
from harness.changes.diffs import FileDiff
from harness.changes.preview import show_line_counts, unified
from harness.errors import UserError
from harness.events import CANCEL, Option, Question
from harness.log.tokens import text_tokens
from harness.requests.tiers import Offer, offers
from harness.session.commands import Command
from harness.session.session import Session
from tools.threads import perform

USUAL_STEPS = 4  # a reviewer reads around the diff a few times before it reports
USUAL_OUTPUT = 2_000  # tokens in all, thinking included
MOST_CHARACTERS = 4_000_000  # far past any window; what its first message cannot hold, the reviewer can read on in
BRIEF = "Review this change to the repository. Read the files round it where you need to."

Send = Callable[[str, str], Awaitable[None]]  # starts the reviewer on a tier or model, with a brief


async def _review(session: Session, send: Send, hidden: Callable[[Path], bool], line: str) -> None:
    first, _, rest = line.strip().partition(" ")
    tier, focus = (first.lower(), rest.strip()) if first.lower() in TIERS else ("", line.strip())
    what, diffs = await _changes(session)
    shown = (replace(diff, old="", new="", note="hidden") if hidden(diff.file) else diff for diff in diffs)
    diff = await perform(partial(unified, shown, MOST_CHARACTERS))
    brief = "\n".join(filter(None, (BRIEF, focus and f"The user asks you to look at: {focus}", diff)))
    tokens = session.history.scaled(session.history.prefix + text_tokens(brief))
    priced = await offers(session.settings, session.history.pin, session.connections)
    priced = [offer for offer in priced if offer.tier == tier] or sorted(priced, key=lambda offer: not offer.selected)
    options = [Option(offer.tier or offer.ref, offer.tier or "this model", _price(offer, tokens)) for offer in priced]
    size = f"{what}: {counted(len(diffs), 'file')}, {show_line_counts(diffs)}, {show_tokens(tokens)} tokens."
    chosen = options[0]
    if session.events.interactive:
        answer = await session.ask(Question("Who should review it?", (*options, CANCEL), size))
        if not answer or answer.key == CANCEL.key:
            return
        chosen = next(option for option in options if option.key == answer.key)
    else:
        session.events.warn(f"{size} {chosen.detail}.")
    await send(chosen.key, brief)


async def _changes(session: Session) -> tuple[str, list[FileDiff]]:
    assert session.changes
    if diffs := await session.changes.files("task"):
        return "This task", diffs
    if (session.checkout.top / ".git").exists() and (diffs := await session.changes.files("uncommitted")):
        return "Everything uncommitted", diffs
    raise UserError("There is nothing to review: the agent has changed no files, and nothing is uncommitted.")


def _price(offer: Offer, tokens: int) -> str:
    if (rates := offer.rates) is None:
        return f"{offer.ref}, at an unknown price"
    first = tokens * max(rates.input, rates.write)
    whole = first + (USUAL_STEPS - 1) * tokens * rates.read + USUAL_OUTPUT * rates.output
    return f"{offer.ref}: {show_dollars(first / 1e6)} to read it, about {show_dollars(whole / 1e6)} in all"


def install(session: Session, send: Send, hidden: Callable[[Path], bool]) -> None:
    """Many people have a /review of their own, and that one stays."""
    if "review" not in session.commands:
        run = partial(_review, session, send, hidden)
        session.commands.add(Command("review", "Have a fresh model review the changes", run, usage="[TIER] [FOCUS]"))
