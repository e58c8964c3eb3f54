"""What a checkpoint keeps, besides the summary. Code decides this, from the log alone."""

import itertools
from collections import Counter
from collections.abc import Iterator
from typing import NamedTuple

from msgspec.structs import replace

from agent.figures import show_tokens
from harness.errors import TurnStopped
from harness.log.entries import Item, Rewrite
from harness.log.history import Branch, History, size_of, steps_of, without_thinking
from harness.window.gate import make_item
from harness.window.rewrite import repair_tail
from harness.window.size import Window
from harness.window.transcript import item_text

PASTE_SHARE = 4  # a message over a quarter of the budget is a paste, and is cut before any other is
EDITS_KEPT = 3  # the latest edits of a file, whose surroundings come back
LINES_AROUND = 40  # on each side of an edit: about a function
NEAR_LINES = 300  # ranges of one file that together span no more than this come back as one
LOW_GAIN = 0.9  # a checkpoint that leaves this share of the line filled has bought less than one step
LOW_GAIN_IN_A_ROW = 3
CAUSES = {
    "user": "your first and pinned messages",
    "rules": "rule files",
    "checkpoint": "pinned items and the summary",
    "prefix": "the system text, rules and tools",
}


class MessagePlan(NamedTuple):
    """The user's messages stay word for word, as far as their budget goes."""

    kept: list[Item]
    sizes: dict[int, int]  # of each kept one, by id; less than it has now for a paste that is to be cut
    stored: list[Item]  # the oldest, which go behind a pointer


class Region(NamedTuple):
    path: str
    first: int
    last: int | None  # None reads as far as a page goes


class CheckpointPlan(NamedTuple):
    messages: MessagePlan
    rules_and_pins: list[Item]
    newest: list[Item]  # the latest steps, whole
    regions: list[Region]  # to read again, the most needed first
    target: int  # the size that the new items should have in all
    limit: int  # the size past which the checkpoint would gain too little


def plan_checkpoint(window: Window, written: int, share: float = 1.0) -> CheckpointPlan:
    """`written` is the size of the checkpoint's own text. The new window may take `share` of its usual size."""
    history, budgets = window.history, window.budgets
    target, limit = (
        window.allowance(int(window.line * part * share)) - history.prefix
        for part in (budgets.kept_share_of_line, LOW_GAIN)
    )
    step_budget = window.allowance(budgets.kept_steps)
    for newest in _newest_steps(window, step_budget):
        ids = {item.id for item in newest}
        messages, standing = plan_messages(window, ids), rules_and_pins(window, ids)
        size = written + sum(messages.sizes.values()) + size_of(standing + newest)
        if size <= target and size_of(newest) <= step_budget:
            break
    return CheckpointPlan(
        messages, standing, newest, plan_regions(history.branch, budgets.kept_file_count), target, limit
    )


def _newest_steps(window: Window, budget: int) -> Iterator[list[Item]]:
    """As many of the latest steps as fit the budget, then one fewer each time, down to the last step alone."""
    items = without_thinking(window.history.branch.items)
    steps = steps_of([item for item in items if item.source != "checkpoint" or item.kind == "folded_step"])
    fitting = sum(size <= budget for size in itertools.accumulate(map(size_of, reversed(steps[1:]))))
    for count in range(max(1, fitting), 0, -1):
        yield repair_tail(window, [item for step in steps[-count:] for item in step])


def plan_regions(branch: Branch, file_count: int) -> list[Region]:
    """Of the files last used: where they are being edited, and then what was last read of them."""
    paths = [path for path in reversed(branch.touched) if path in branch.seen or path in branch.changed][:file_count]
    changes = [change for item in reversed(branch.items) for change in item.changes if not change.whole]
    views = {item.view.path: item.view for item in branch.all_items if item.view}
    regions: list[Region] = []
    for path in paths:
        edited = (lines for change in changes if change.path == path for lines in change.lines)
        for first, last in itertools.islice(edited, EDITS_KEPT):
            _add_region(regions, Region(path, max(1, first - LINES_AROUND), last + LINES_AROUND))
    for path in paths:
        first, count = (view.first, view.count) if (view := views.get(path)) else (1, 0)
        _add_region(regions, Region(path, first, first + count - 1 if count else None))
    return regions


def _add_region(regions: list[Region], new: Region) -> None:
    """It joins a region that is near it, and gives way to one that it would repeat."""
    for at, old in enumerate(regions):
        if old.path != new.path:
            continue
        if new.last is None or old.last is None:
            return
        first, last = min(old.first, new.first), max(old.last, new.last)
        if last - first < NEAR_LINES:
            regions[at] = Region(old.path, first, last)
        if last - first < NEAR_LINES or (new.first <= old.last and old.first <= new.last):
            return
    regions.append(new)


def plan_messages(window: Window, in_view: set[int]) -> MessagePlan:
    """Past the budget, pastes are cut and then the oldest go by pointer. The latest and the lasting ones stay.

    A message such as `/review` says nothing without the skill or prompt that it called, so those instructions stay too.
    """
    branch, budget = window.history.branch, window.allowance(window.budgets.kept_messages)
    lasting = lasting_ids(branch)
    called = [item for item in branch.items if item.kind == "instructions" and item.id not in lasting]
    messages = sorted((item for item in branch.said + called if item.id not in in_view), key=lambda item: item.id)
    sizes = {item.id: item.tokens for item in messages}
    movable, stored = [item for item in messages if item.id not in lasting], []
    movable.sort(key=lambda item: item not in called[:-1])  # earlier instructions give way before the user's own words
    for item in movable:
        if sum(sizes.values()) > budget:
            sizes[item.id] = min(item.tokens, budget // PASTE_SHARE)
    for item in movable:
        if sum(sizes.values()) > budget and item.id != branch.said[-1].id:
            stored.append(item)
            del sizes[item.id]
    return MessagePlan([item for item in messages if item.id in sizes], sizes, stored)


def lasting_ids(branch: Branch) -> set[int]:
    """What is never cut: pinned items and the first message, which a /pin may have come before."""
    first = next((item.id for item in branch.said if item.prompt), None)
    return {*branch.pinned, *([first] if first else [])}


def pinned_items(history: History) -> list[Item]:
    return [history.originals[id] for id in history.branch.pinned if id in history.originals]


def rules_and_pins(window: Window, in_view: set[int]) -> list[Item]:
    """Nested rule files, and other items that the user pinned. Root rules are in the system text."""
    branch = window.history.branch
    rules, room = [], window.budgets.rules.of(window.size)
    for item in {item.rule_file: item for item in branch.all_items if item.source == "rules"}.values():
        # Past the budget a file was little more than named, and it comes again when its folder is next touched.
        if room > 0 or item.id in branch.pinned:
            rules.append(item)
            room -= item.tokens
    copies = [
        replace(make_item("checkpoint", f"[Plimsoll] Pinned by the user:\n{item_text(item)}"), title=item.title)
        for item in pinned_items(window.history)
        if item.source not in ("user", "rules") and item.id not in in_view
    ]
    return [item for item in rules if item.id not in in_view] + copies


def stop_if_futile(window: Window) -> None:
    """End the turn when checkpoints no longer make room, and say what is in the way."""
    history = window.history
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
        f"{show_tokens(history.scaled(size))} of a {show_tokens(window.size)} window. "
        "Unpin or drop items with /context, use a larger --window, or start a /new task.",
    )
