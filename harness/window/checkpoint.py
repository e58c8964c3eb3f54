"""Builds the window that follows a checkpoint: it carries out the plan, cutting and reading what that names."""

from pathlib import Path

from msgspec.structs import replace

from harness.log.entries import Item, ItemKind, Source
from harness.log.history import size_of
from harness.log.tokens import text_tokens
from harness.window.checkpoint_plan import MessagePlan, lasting_ids, plan_checkpoint, plan_messages, rules_and_pins
from harness.window.gate import Gate, make_item
from harness.window.rewrite import repair_tail
from harness.window.shrink import SMALLEST_ITEM, shrunk
from harness.window.transcript import transcript
from harness.window.working_set import with_working_set, working_set
from tools.workspace import Workspace

OPENING = (
    "[Plimsoll] This session was checkpointed. Next come the user's earlier messages word for word, your summary, "
    "the newest steps and the state of the work. Carry on from there. "
    "The full history is in {archive}: use search, or read it."
)
FOLDED = "Your newest step was too large to keep. It ran; make fewer or smaller calls in one reply. Its record:"
POINTERS_LISTED = 8
FILES_LISTED = 60


async def new_window(
    gate: Gate, workspace: Workspace, summary: str, state: str, archived: str | None, share: float, summarised: int
) -> list[Item]:
    """The summary is of the first `summarised` items. All later ones stay."""
    window, budgets = gate.window, gate.window.budgets
    opening = make_item("checkpoint", OPENING.format(archive=archived))
    summary_budget = window.allowance(budgets.kept_summary)
    written = await _section(gate, "summary", f"Your summary:\n{summary}", summary_budget, kind="summary")
    state = (await gate.fit(state, "checkpoint state", summary_budget // 2)).text
    told = text_tokens(state)
    plan = plan_checkpoint(window, size_of([opening, written]) + told, share, summarised)

    head = [opening, *await carry_messages(gate, plan.messages), *plan.rules_and_pins, written]
    room, limit = plan.target - size_of(head) - told, plan.limit - size_of(head) - told
    if size_of(plan.newest) > limit:
        newest, room = await _fit_newest(gate, plan.newest, room, limit), 0  # no file is worth more than what was cut
    else:
        newest = plan.newest
        most = window.allowance(budgets.kept_files) + max(0, window.allowance(budgets.kept_steps) - size_of(newest))
        room = max(0, min(most, room - size_of(newest)))
    kept = await working_set(gate, workspace, [*head, *newest], state, room, summary)
    return [*head, *with_working_set(newest, kept)]


async def words_alone(gate: Gate, state: str) -> list[Item]:
    """A fresh window: the user's words with what they lean on, and the rules."""
    window = gate.window
    messages = await carry_messages(gate, plan_messages(window, set()))
    opening = [replace(make_item("note", f"[Plimsoll] {state}"), title="state")] if state else []
    return [*opening, *rules_and_pins(window, set()), *messages]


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
