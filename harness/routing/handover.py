"""A hand-over: what one session knows, as the opening of the next."""

from agent.tool import Output
from harness.context import carried
from harness.context.summary import write_summary
from harness.context.transcript import item_text
from harness.events import Waiting
from harness.session.session import Session

FOCUS = "a hand-over to a new session, which will see neither the newest steps nor any file"


async def write_handover(session: Session) -> str:
    """Code, and not the summariser, carries the user's words."""
    session.emit(Waiting("writing a hand-over"))
    summary = await write_summary(session, FOCUS, remember=False)
    pins = [item for item in carried.rules_and_pins(session, set()) if item.source != "rules"]
    said = [item_text(item) for item in [*await carried.user_messages(session, set()), *pins]]
    parts = ["## The user's messages", *said, summary.text]
    return "\n\n".join([*parts, "## State", state] if (state := carried.state(session)) else parts)


async def hand_over(session: Session, successor: Session, text: str) -> None:
    """Logged at once, since it has been paid for, and with the stored values that it points to."""
    await successor.turns.make_ready()
    successor.store.inherit(session.store)
    head = f"[Plimsoll] A hand-over from the earlier session {session.id}. The user's new message follows it."
    successor.inbox.add("attachment", Output(text, head=head), "hand-over")
    await successor.inbox.deliver_notes()
