"""Builds the window that follows a checkpoint: it carries out the plan, cutting and reading what that names."""

import contextlib
import os
from pathlib import Path

from msgspec.structs import replace

from agent.tool import ToolError
from harness.log.entries import Item, ItemKind, Source
from harness.log.history import size_of
from harness.window.checkpoint_plan import MessagePlan, Region, lasting_ids, plan_checkpoint
from harness.window.gate import Gate, make_item
from harness.window.rewrite import repair_tail
from harness.window.shrink import shrunk
from harness.window.transcript import transcript
from tools.read import read_page
from tools.workspace import Workspace

OPENING = (
    "[Plimsoll] This session was checkpointed. Next come the user's earlier messages word for word, your summary, "
    "the newest steps and recent files. Carry on from there. The full history is in {archive}: use search, or read it."
)
FOLDED = "Your newest step was too large to keep. It ran; make fewer or smaller calls in one reply. Its record:"
SMALLEST_ITEM = 150  # tokens; a pointer and its framing take nearly this much
SMALLEST_FILE = 300  # tokens; a shorter page would only be read again
FILE_SHARE = 3  # no file takes over a third of the room
POINTERS_LISTED = 8
FILES_LISTED = 60


async def new_window(
    gate: Gate, workspace: Workspace, summary: str, state: str, archived: str | None, share: float
) -> list[Item]:
    window = gate.window
    opening = make_item("checkpoint", OPENING.format(archive=archived))
    summary_budget = window.allowance(window.budgets.kept_summary)
    written = [
        await _section(gate, "summary", f"Your summary:\n{summary}", summary_budget, kind="summary"),
        await _section(gate, "state", f"State:\n{state}", summary_budget // 2),
    ]
    plan = plan_checkpoint(window, size_of([opening, *written]), share)

    head = [opening, *await carry_messages(gate, plan.messages), *plan.rules_and_pins, *written]
    newest = await _fit_newest(gate, plan.newest, plan.target - size_of(head), plan.limit - size_of(head))
    answered, waiting = _split_at_last_answer(newest)
    room = min(window.allowance(window.budgets.kept_files), plan.target - size_of(head + newest))
    files = await _read_again(gate, workspace, plan.regions, answered, room)
    return [*head, *answered, *files, *waiting]  # a message that is still to be answered comes last


def state_lines(gate: Gate, workspace: Workspace) -> list[str]:
    """The files that were changed, and the latest pointers."""
    names = [workspace.name(Path(path)) for path in gate.history.branch.changed]
    more = f" and {len(names) - FILES_LISTED} more" if len(names) > FILES_LISTED else ""
    own = {item.pointer for item in gate.history.originals.values()}
    values = [value for pointer, value in gate.store.values.items() if pointer in own][-POINTERS_LISTED:]
    changed = [f"Files changed: {', '.join(names[-FILES_LISTED:])}{more}"] if names else []
    return [*changed, *(f"Stored: {value.label} from {value.origin[:60]}" for value in values)]


async def carry_messages(gate: Gate, plan: MessagePlan) -> list[Item]:
    messages = [await shrunk(gate, item, plan.sizes[item.id]) for item in plan.kept]
    if plan.stored:
        pointer = gate.store.put(transcript(plan.stored), "earlier messages of the user's").pointer
        note = f"[Plimsoll] {len(plan.stored)} more of the user's messages are in {pointer}."
        messages.insert(1, make_item("checkpoint", note))
    return messages


async def _section(gate: Gate, title: str, text: str, tokens: int, kind: ItemKind = "") -> Item:
    body = await gate.fit(f"[Plimsoll] {text}", f"checkpoint {title}", tokens)
    return replace(make_item("checkpoint", body.text), title=title, kind=kind)


async def _fit_newest(gate: Gate, steps: list[Item], room: int, limit: int) -> list[Item]:
    """Cut the results down to `room`. While the items still pass `limit`, take the next, harsher measure."""
    items = await _cut_to(gate, steps, room, spared=("user", "rules"))
    if size_of(items) > limit and any(item.message.calls for item in steps):
        # Even cut, each call and result has a least size, so one written record replaces them all.
        rest = [item for item in steps if item.source != "reply" and not item.message.result]
        record = transcript(item for item in steps if item not in rest)
        tokens = max(2 * SMALLEST_ITEM, room - size_of(rest))
        items = [await _section(gate, "newest step", f"{FOLDED}\n{record}", tokens, kind="folded_step"), *rest]
    if size_of(items) > limit:  # several pastes in a row, so the user's messages are cut too
        items = await _cut_to(gate, items, room, spared=("rules", "checkpoint"))
    return items


async def _cut_to(gate: Gate, items: list[Item], room: int, spared: tuple[Source, ...]) -> list[Item]:
    """A stub whose source has been cut must get its text back, which grows the items, so this repeats."""
    while True:
        cut = await _cut_evenly(gate, items, room, spared)
        items = repair_tail(gate.window, cut)
        if size_of(items) <= size_of(cut):
            return items


async def _cut_evenly(gate: Gate, items: list[Item], room: int, spared: tuple[Source, ...]) -> list[Item]:
    """Each item gets an equal share. The smallest go first, and leave what they do not need to the rest."""
    lasting = lasting_ids(gate.history.branch)
    bulk = [item for item in items if item.source not in spared and item.id not in lasting]
    room -= size_of(items) - size_of(bulk)
    smaller = {}
    for done, item in enumerate(sorted(bulk, key=lambda item: item.tokens)):
        smaller[item.id] = await shrunk(gate, item, max(SMALLEST_ITEM, room // (len(bulk) - done)))
        room -= smaller[item.id].tokens
    return [smaller.get(item.id, item) for item in items]


def _split_at_last_answer(items: list[Item]) -> tuple[list[Item], list[Item]]:
    end = max((at + 1 for at, item in enumerate(items) if item.source == "reply" or item.message.result), default=0)
    return items[:end], items[end:]


async def _read_again(
    gate: Gate, workspace: Workspace, regions: list[Region], in_view: list[Item], room: int
) -> list[Item]:
    """The regions as they are now, the most needed last. When room runs out, the rest stay out."""
    largest, files = max(room // FILE_SHARE, SMALLEST_FILE), []
    for path, first, last in regions:
        if room < SMALLEST_FILE or os.path.realpath(path) != path:  # a new link could lead where no read was allowed
            continue
        with contextlib.suppress(ToolError, OSError):
            page = read_page(workspace, Path(path), first, last and last - first + 1)
            item = await gate.page(replace(page, outline=None), in_view, min(room, largest))
            if item.view and any(not span.source for span in item.view.spans):
                files.append(replace(item, title=page.name, saved=0))
                room -= item.tokens
    return files[::-1]
