"""What stays in the terminal after the screen has gone."""

from agent.figures import show_dollars, show_tokens
from harness.log.entries import Item
from harness.session.interface import SessionHandle


def answers(session: SessionHandle) -> list[str]:
    """Newest first."""
    items = (entry for entry in reversed(session.entries) if isinstance(entry, Item))
    return [item.message.text for item in items if item.source == "reply" and item.message.text.strip()]


def farewell(session: SessionHandle, *, resumable: bool) -> str:
    """The last answer, the cost and the way back. A session in which nothing was sent or waits has none."""
    if not (session.pinned or session.queue):
        return ""
    meters = session.meters()
    cost = f"{'~' * meters.cost.estimated}{show_dollars(meters.cost.dollars)}"
    tokens = f"{'~' * meters.context.estimated}{show_tokens(meters.context.tokens)}"
    way_back = f"\nResume with: plimsoll --resume {session.id}" if resumable else ""
    answer = next(iter(answers(session)), "").strip()
    return f"{answer}\n\nCost {cost}, with {tokens} tokens in the window.{way_back}".strip()
