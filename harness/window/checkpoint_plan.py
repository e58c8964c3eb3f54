"""What a checkpoint keeps, besides the summary. Code decides this, from the log alone."""

import itertools
from collections import Counter
from collections.abc import Iterator
from typing import NamedTuple

from msgspec.structs import replace

from agent.figures import show_tokens
from harness.errors import TurnStopped
from harness.log.entries import Item
from harness.log.history import Branch, History, size_of, steps_of, without_thinking
from harness.window.gate import make_item
from harness.window.markers import USER_ANSWERED, USER_SAID
from harness.window.progress import progress
from harness.window.rewrite import repair_tail
from harness.window.shrink import SMALLEST_ITEM
from harness.window.size import Window
from harness.window.transcript import item_text

PASTE_SHARE = 4  # a message over a quarter of the budget is a paste, and is cut before any other is
SHORT_MESSAGE = 40  # tokens; such a message, as "yes" or "do the second one", says nothing without what came before it
KEPT_SHARE = 0.70  # of the line, which leaves room to work before the next checkpoint
WHOLE_SHARE = 0.85  # of the line: the newest step stays whole up to here, since a result that is cut is asked for again
LOW_GAIN = 0.9  # a checkpoint that leaves this share of the line filled has bought less than one step
LOW_GAIN_IN_A_ROW = 3
ANSWER = "your answer"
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


class CheckpointPlan(NamedTuple):
    messages: MessagePlan
    rules_and_pins: list[Item]
    newest: list[Item]  # the latest steps, whole
    target: int  # the size that the new items should have in all
    limit: int  # the size past which the newest steps must be cut


def plan_checkpoint(window: Window, written: int, share: float, summarised: int) -> CheckpointPlan:
    """`written` is the size of the checkpoint's own text. The new window may take `share` of its usual size."""
    prefix, full = window.history.prefix, min(window.line, window.tokens)
    target, limit = (window.allowance(int(full * part * share)) - prefix for part in (KEPT_SHARE, WHOLE_SHARE))
    for newest in _newest_steps(window, summarised):
        ids = {item.id for item in newest}
        messages, standing = plan_messages(window, ids), rules_and_pins(window, ids)
        if written + sum(messages.sizes.values()) + size_of(standing + newest) <= target:
            break
    return CheckpointPlan(messages, standing, newest, target, limit)


def _newest_steps(window: Window, summarised: int) -> Iterator[list[Item]]:
    """The steps in progress that fit their budget, then one fewer each time, down to those that must stay.

    Those are the last one, and any that the summary has not seen.
    """
    branch, budget = window.history.branch, window.allowance(window.budgets.kept_steps)
    steps = steps_of([item for item in without_thinking(branch.items) if not _is_made_anew(item)])
    in_progress, unseen = (
        sum(item.source == "reply" for item in branch.items[start:])
        for start in (progress(branch).finished, summarised)
    )
    fitting = sum(size <= budget for size in itertools.accumulate(map(size_of, reversed(steps[1:]))))
    least = max(1, unseen)
    for count in range(max(least, min(fitting, in_progress)), least - 1, -1):
        yield repair_tail(window, [item for step in steps[-count:] for item in step])


def _is_made_anew(item: Item) -> bool:
    return item.kind == "working_set" or (item.source in ("checkpoint", "fold") and item.kind != "folded_step")


def plan_messages(window: Window, in_view: set[int]) -> MessagePlan:
    """Past the budget, pastes are cut and then the oldest go by pointer. The latest and the lasting ones stay.

    A message such as `/review` says nothing without the skill or prompt that it called, so those instructions stay too.
    """
    branch, budget = window.history.branch, window.allowance(window.budgets.kept_messages)
    lasting = lasting_ids(branch)
    called = [item for item in branch.items if item.kind == "instructions" and item.id not in branch.pinned]
    said = [*branch.said, *called, *_said_at_calls(window.history)]
    messages = sorted((item for item in said if item.id not in in_view), key=lambda item: item.id)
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
    kept = [item for item in messages if item.id in sizes]
    for item, size in _leaned_on(window, in_view.union(sizes, lasting)):
        kept.append(item)
        sizes[item.id] = size
    return MessagePlan(sorted(kept, key=lambda item: item.id), sizes, stored)


def _said_at_calls(history: History) -> Iterator[Item]:
    """The user's answers to the model's questions, and their reasons for refusing a call."""
    for item in history.branch.all_items:
        if (result := item.message.result) and (call := history.calls.get(result.call_id)):
            answer = result.text.startswith(USER_ANSWERED) and call.name == "ask"
            if answer or (result.text.startswith("Not run") and USER_SAID in result.text):
                text = f"[Plimsoll] Of your call {call.name} {item.title}\n{result.text}"
                yield replace(make_item("checkpoint", text), id=item.id, title=ANSWER)


def words_after(history: History, message: Item) -> list[Item]:
    """All that the user has said or attached since, as items that can be logged again."""
    own = (item for item in history.branch.all_items if item.source in ("user", "attachment") or item.title == ANSWER)
    answers = (replace(item, source="note", kind="instructions") for item in _said_at_calls(history))
    return sorted((item for item in (*own, *answers) if item.id > message.id), key=lambda item: item.id)


def _leaned_on(window: Window, kept: set[int]) -> Iterator[tuple[Item, int]]:
    """What the kept messages accept or point at, newest first, each with the size that it may have.

    That is what was attached to a message, and the answer before it if the message is short or follows the latest.
    """
    branch, room = window.history.branch, window.allowance(window.budgets.kept_messages)
    message: Item | None = None
    is_latest = True
    for item in reversed(branch.all_items):
        context = None
        if item.source == "user" and item.prompt:
            message = item if item.id in kept else None
        elif item.source == "attachment" and message and not item.kind:
            context = item
        elif item.source == "reply":
            if message and not item.message.calls and (is_latest or message.tokens <= SHORT_MESSAGE):
                quoted = make_item("checkpoint", f"[Plimsoll] You had answered:\n{item.message.text}")
                context = replace(quoted, id=item.id, title="the answer before")
            message = None
        if context and context.id not in kept and room >= (SMALLEST_ITEM if is_latest else context.tokens):
            yield context, min(context.tokens, room)
            room -= context.tokens
        is_latest = is_latest and not (context and item.source == "reply")


def lasting_ids(branch: Branch) -> set[int]:
    """What is never cut: pinned items, the first message, and instructions before it, such as a subagent's role."""
    first = next((item.id for item in branch.said if item.prompt), 0)  # a /pin may have come before it
    notes = (item.id for item in branch.items if item.kind == "instructions" and item.source == "note")
    return {*branch.pinned, *(id for id in notes if id < first), *([first] if first else [])}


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


def stop_if_futile(window: Window, fruitless: int) -> None:
    """End the turn when `fruitless` checkpoints in a row have made too little room, and say what is in the way."""
    history = window.history
    if fruitless < LOW_GAIN_IN_A_ROW and window.tokens < history.hard_limit - window.budgets.margin.of(window.size):
        return
    sizes = Counter({"prefix": history.prefix})
    for item in history.branch.items:
        sizes[item.source] += item.tokens
    source, size = sizes.most_common(1)[0]
    raise TurnStopped(
        "stuck",
        f"Checkpoints no longer make room: {CAUSES.get(source, 'the results of the newest step')} take about "
        f"{show_tokens(history.scaled(size))} of a {show_tokens(window.size)} window. "
        "Unpin or drop items with /context, use a larger --window, or start a /new session.",
    )
