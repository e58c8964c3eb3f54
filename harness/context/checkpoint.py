"""Checkpoints: a save file of the task takes the place of the history, and the task goes on."""

from __future__ import annotations

from collections import Counter
from typing import TYPE_CHECKING

from msgspec.structs import replace

from agent.text import show_tokens
from harness.context import carried, memory
from harness.context.gate import make_item
from harness.context.rewrite import archive, rewrite, sound
from harness.context.shrink import shrunk
from harness.context.summary import TITLE, steps_of, write_summary
from harness.context.transcript import transcript
from harness.cost.prices import total
from harness.errors import TurnStopped
from harness.events import Waiting
from harness.log.entries import Item, Rewrite
from harness.log.history import size_of, without_thinking

if TYPE_CHECKING:
    from harness.session.session import Session

OPENING = (
    "[Plimsoll] This session was checkpointed. Next come the user's earlier messages word for word, your summary, "
    "the newest steps and recent files. Carry on from there. The full history is in {archive}: use search, or read it."
)
SMALLEST_ITEM = 150  # tokens; a pointer and its framing take nearly this much
FOLDED_TITLE = "newest step"
FOLDED = "Your newest step was too large to keep. It ran; make fewer or smaller calls in one reply. Its record:"
LOW_GAIN = 0.9  # a checkpoint that leaves this share of the line filled has bought less than one step
LOW_GAIN_IN_A_ROW = 3
CAUSES = {
    "user": "your first and pinned messages",
    "rules": "rule files",
    "checkpoint": "pinned items and the summary",
    "prefix": "the system text, rules and tools",
}


async def checkpoint(session: Session, focus: str = "", share: float = 1.0) -> Rewrite:
    """The new window may take `share` of its usual size."""
    session.emit(Waiting("writing a checkpoint"))
    charged = len(session.history.charges)
    summary = await write_summary(session, focus, remember=session.frontend.interactive and not session.parent)
    prices = [charge.dollars for charge in session.history.charges[charged:] if charge.purpose == "checkpoint"]
    archived = archive(session, session.history.branch.items)
    items = await _new_window(session, summary.text, archived, share)
    return rewrite(
        session,
        "checkpoint",
        items,
        detail="" if summary.by_model else "the model wrote no usable summary, so it was made without one",
        spent=total(prices),
        archived=archived,
        remembered=memory.remember(session, summary.facts),
    )


async def _new_window(session: Session, summary: str, archived: str | None, share: float) -> list[Item]:
    window, budgets = session.window, session.settings.budgets
    target = window.allowance(int(window.line * budgets.kept_share_of_line * share)) - session.history.prefix
    page = window.allowance(budgets.read)
    written = [
        await _section(session, TITLE, f"Your summary:\n{summary}", window.allowance(budgets.kept_summary)),
        await _section(
            session, "state", f"State:\n{carried.state(session)}", window.allowance(budgets.kept_summary) // 2
        ),
    ]
    opening = make_item("checkpoint", OPENING.format(archive=archived))
    items = without_thinking(session.history.branch.items)
    steps = steps_of([item for item in items if item.source != "checkpoint" or item.title == FOLDED_TITLE])
    count = _steps_within(steps, window.allowance(budgets.kept_steps))
    while True:
        newest = sound(session.history, [opening, *(item for step in steps[-count:] for item in step)], page)[1:]
        ids = {item.id for item in newest}
        head = [opening, *await carried.user_messages(session, ids), *carried.rules_and_pins(session, ids), *written]
        if count == 1 or (size_of(head + newest) <= target and size_of(newest) <= window.allowance(budgets.kept_steps)):
            break
        count -= 1
    most = window.allowance(int(window.line * LOW_GAIN * share)) - session.history.prefix
    newest = await _fitted(session, newest, target - size_of(head), most - size_of(head))
    room = min(window.allowance(budgets.kept_files), target - size_of(head + newest))
    # Files go before a message that is still to be answered, so that the request comes last.
    answered = max(
        (at + 1 for at, item in enumerate(newest) if item.source == "reply" or item.message.result), default=0
    )
    files = await carried.recent_files(session, newest[:answered], room)
    return [*head, *newest[:answered], *files, *newest[answered:]]


async def _section(session: Session, title: str, text: str, tokens: int) -> Item:
    body = await session.gate.fit(f"[Plimsoll] {text}", f"checkpoint {title}", tokens)
    return replace(make_item("checkpoint", body.text), title=title)


def _steps_within(steps: list[list[Item]], tokens: int) -> int:
    count = 0
    for step in reversed(steps[1:]):
        tokens -= size_of(step)
        count += tokens >= 0
    return max(1, count)


async def _fitted(session: Session, step: list[Item], room: int, most: int) -> list[Item]:
    """The newest step always stays, its bulk cut to `room`. If that leaves more than `most`, its form gives way."""
    items = await _paged_again(session, step, room, spared=("user", "rules"))
    if size_of(items) > most and any(item.message.calls for item in step):  # each call and result has a least size
        rest = [item for item in step if item.source != "reply" and not item.message.result]
        record = transcript(item for item in step if item not in rest)
        tokens = max(2 * SMALLEST_ITEM, room - size_of(rest))
        items = [await _section(session, FOLDED_TITLE, f"{FOLDED}\n{record}", tokens), *rest]
    if size_of(items) > most:  # several pastes in a row
        items = await _paged_again(session, items, room, spared=("rules", "checkpoint"))
    return items


async def _paged_again(session: Session, items: list[Item], room: int, spared: tuple[str, ...]) -> list[Item]:
    """Cut evenly. A stub whose text has been cut away is spelled out, and then takes its share."""
    page = session.window.allowance(session.settings.budgets.read)
    while True:
        cut = await _cut_evenly(session, items, room, spared)
        items = sound(session.history, [make_item("note", ""), *cut], page)[1:]
        if size_of(items) <= size_of(cut):
            return items


async def _cut_evenly(session: Session, items: list[Item], room: int, spared: tuple[str, ...]) -> list[Item]:
    safe = carried.lasting_ids(session)
    bulk = [item for item in items if item.source not in spared and item.id not in safe]
    room -= size_of(items) - size_of(bulk)
    smaller = {}
    for done, item in enumerate(sorted(bulk, key=lambda item: item.tokens)):
        smaller[item.id] = await shrunk(session, item, max(SMALLEST_ITEM, room // (len(bulk) - done)))
        room -= smaller[item.id].tokens
    return [smaller.get(item.id, item) for item in items]


def stop_if_futile(session: Session) -> None:
    """End the turn when checkpoints no longer make room, and say what is in the way."""
    window, history = session.window, session.history
    recent = [entry for entry in history.branch.entries if isinstance(entry, Rewrite)][-LOW_GAIN_IN_A_ROW:]
    low = [entry for entry in recent if entry.reason == "checkpoint" and entry.after > window.line * LOW_GAIN]
    if len(low) < LOW_GAIN_IN_A_ROW and window.tokens < history.hard_limit - window.budgets.margin.of(window.size):
        return
    sizes = Counter({"prefix": history.prefix})
    for item in history.branch.items:
        sizes[item.source] += item.tokens
    source, size = sizes.most_common(1)[0]
    raise TurnStopped(
        "stuck",
        f"Checkpoints no longer make room: {CAUSES.get(source, 'the results of the newest step')} take about "
        f"{show_tokens(window.scaled(size))} of a {show_tokens(window.size)} window. "
        "Unpin or drop items with /context, use a larger --window, or start a /new task.",
    )
