"""A request made from items of the window, and what to learn when one is too large."""

from collections.abc import Sequence

from msgspec.structs import replace

from agent.figures import show_tokens
from agent.messages import user_text
from agent.provider import ProviderError, Purpose, Request
from harness.log.entries import Item, Limit
from harness.log.history import size_of
from harness.log.journal import Journal
from harness.log.tokens import message_tokens
from harness.window.size import Window

UNSTATED_LIMIT = 0.8  # of the size that overflowed, when the error names no limit


def build_request(
    window: Window, items: Sequence[Item], purpose: Purpose, last_words: str = "", *, after_overflow: bool = False
) -> Request:
    """On the frozen prefix. It changes nothing; the sender adds the cache plan."""
    pin, history = window.pin, window.history
    more = [user_text(last_words)] if last_words else []
    tokens = history.scaled(history.prefix + size_of(items) + sum(map(message_tokens, more)))
    least = window.budgets.kept_summary if purpose == "checkpoint" else window.budgets.output
    most = window.max_output(tokens, least, after_overflow=after_overflow)
    messages = [*(item.message for item in items), *more]
    request = Request(pin.model, pin.system, pin.tools, messages, most, pin.effort, purpose)
    return replace(request, effort_now=history.moved_effort, conversation=id(history))


def adopt_limit(journal: Journal, error: ProviderError, estimate: int) -> bool:
    """After a prompt of `estimate` overflowed, shrink the window to fit. False if it already is."""
    history = journal.history
    limit = error.limit or int(history.scaled(estimate) * UNSTATED_LIMIT)
    if limit >= history.hard_limit or limit < 2 * history.prefix:
        return False
    journal.append(Limit(min(limit, history.window), hard=True))
    journal.notice(f"The provider takes no more than about {show_tokens(limit)} tokens; the window now fits that.")
    return True
