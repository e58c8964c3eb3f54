"""/review: the diff and the user's requests go to a subagent that has not seen the work being done."""

import re
from collections.abc import Awaitable, Callable
from functools import partial
from pathlib import Path

from msgspec.structs import replace

from agent.fences import fenced
from agent.figures import show_dollars, show_tokens
from agent.model import TIERS
from harness.changes.diffs import (
    SCOPE_USAGE,
    SCOPES,
    Changes,
    ChangeScope,
    counts_of,
    first_with_changes,
    scope_named,
)
from harness.changes.preview import show_size, unified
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
ASKED_CHARACTERS = 40_000  # shared by the user's messages, so that only pastes are cut
BRIEF = "{}: review these changes. Read the files round them where you need to."
REVISION = re.compile(
    r"HEAD\S*|origin/\S+|\S+[~^]\d*|\S*\w\.{2,3}\w\S*|(?=.*\d)[\da-f]{7,}"
)  # never the start of a focus

Send = Callable[[str, str], Awaitable[None]]  # starts the reviewer on a tier or model, with a brief


async def _review(session: Session, send: Send, hidden: Callable[[Path], bool], line: str) -> None:
    assert session.changes
    tier, scope, focus = await _parsed(session.changes, line)
    wider = SCOPES[2:] if not scope and (session.checkout.top / ".git").exists() else ()  # not a home's dotfiles
    scope, diffs = await first_with_changes(session.changes.files, scope or "session", *wider)
    title = await session.changes.describe(scope)
    if not counts_of(diffs)[0]:
        raise UserError(f"{title}: no file has changed, so there is nothing to review.")
    kept = (diff for diff in diffs if not diff.generated)
    shown = (replace(diff, old="", new="", note="hidden") if hidden(diff.file) else diff for diff in kept)
    diff = await perform(partial(unified, shown, MOST_CHARACTERS))
    parts = (BRIEF.format(title), _requests(session), focus and f"The user asks you to look at: {focus}", diff)
    brief = "\n\n".join(filter(None, parts))
    tokens = session.history.scaled(session.history.prefix + text_tokens(brief))
    priced = await offers(session.settings, session.history.pin, session.connections)
    priced = [offer for offer in priced if offer.tier == tier] or sorted(priced, key=lambda offer: not offer.selected)
    options = [Option(offer.tier or offer.ref, offer.tier or "this model", _price(offer, tokens)) for offer in priced]
    size = f"{title}: {show_size(diffs)}, {show_tokens(tokens)} tokens." + (f" Focus: {focus}" if focus else "")
    chosen = options[0]
    if session.events.interactive:
        answer = await session.ask(Question("Who should review it?", (*options, CANCEL), size))
        if not answer or answer.key == CANCEL.key:
            return
        chosen = next(option for option in options if option.key == answer.key)
    else:
        session.events.warn(f"{size} {chosen.detail}.")
    await send(chosen.key, brief)


async def _parsed(changes: Changes, line: str) -> tuple[str, ChangeScope, str]:
    """A tier and a scope, in either order, and then the focus."""
    tier = scope = ""
    while words := line.split(None, 1):
        if not tier and words[0].lower() in TIERS:
            tier = words[0].lower()
        elif not scope and await _is_scope(changes, scope_named(words[0])):
            scope = scope_named(words[0])
        else:
            break
        line = "".join(words[1:])
    return tier, scope, line.strip()


async def _is_scope(changes: Changes, word: str) -> bool:
    try:
        return bool(await changes.describe(word))
    except UserError:
        if word in SCOPES or REVISION.fullmatch(word):
            raise
        return False


def _requests(session: Session) -> str:
    """A diff alone cannot show that the work is not what was asked for."""
    said = [item.message.text for item in session.history.branch.said]
    each = ASKED_CHARACTERS // max(1, len(said))
    quoted = [fenced(text if len(text) <= each else text[:each] + "…") for text in said]
    return "\n".join(["What the user asked for in this session, oldest first:", *quoted]) if said else ""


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
        usage = f"{SCOPE_USAGE} [TIER] [FOCUS]"
        session.commands.add(Command("review", "Have a fresh model review the changes", run, usage=usage))
