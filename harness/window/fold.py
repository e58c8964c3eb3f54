"""The fold: when finished work gives way to a record of it, and the window that results."""

from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

from agent.figures import counted
from harness.cost.cache import expires_at
from harness.cost.quotes import Quotes
from harness.cost.totals import totals_of
from harness.log.entries import Item
from harness.log.history import size_of, steps_of
from harness.window.checkpoint_plan import KEPT_SHARE
from harness.window.gate import Gate
from harness.window.progress import progress
from harness.window.record import Keep, Recorder
from harness.window.rewrite import repair_window
from harness.window.size import Window
from harness.window.working_set import with_working_set, working_set
from tools.workspace import Workspace

# A session is as likely as not to go on for as many steps again. The least is a usual turn or two, and the most is
# about the steps between two folds, beyond which a saving is the next fold's.
PAYBACK_STEPS = 12, 25
NEWEST_STEPS = 5  # of a turn that outlasted the cache, at least these stay whole
UNSTORED = "out:000"  # stands for a pointer while a fold is only being priced


class Occasion(NamedTuple):
    start: int  # the items of the window that may fold
    end: int
    why: str
    for_room: bool = False  # it is to put off a checkpoint, whatever the price


class Fold(NamedTuple):
    items: list[Item]
    archive: str
    detail: str


def occasion(window: Window, now: float, *, near_line: bool) -> Occasion | None:
    """Just after work is finished, or later when the work in progress is about to lose its cache anyway."""
    branch, expiry = window.history.branch, expires_at(window.history)
    finished, steps = progress(branch)
    if expiry is not None and now > expiry and not window.pin.model.local:
        end = max(finished, _before_newest(window)) if window.tokens * 2 > window.size else finished
        return Occasion(0, end, "the cache had expired, so it cost nothing")
    if near_line:
        return Occasion(branch.fold_point, finished, "it made room, so no checkpoint was needed", for_room=True)
    return None if steps else Occasion(branch.fold_point, finished, "")


def _before_newest(window: Window) -> int:
    """Such a window is on its way to a checkpoint, so the same steps stay as would stay then."""
    items, room = window.history.branch.items, window.allowance(window.budgets.kept_steps)
    end = len(items)
    for count, step in enumerate(reversed(steps_of(items))):
        if (room := room - size_of(step)) < 0 and count >= NEWEST_STEPS:
            break
        end -= len(step)
    return end


async def fold(
    gate: Gate, workspace: Workspace, quotes: Quotes, when: Occasion, state: Callable[[], str]
) -> Fold | None:
    """None unless it pays. Nothing is stored until that is known."""
    window, history = gate.window, gate.history
    items, pinned = history.branch.items, history.branch.pinned
    head, finished = items[: when.start], items[when.start : when.end]
    rest = [item for item in items[when.end :] if item.kind != "working_set" or item.id in pinned]
    if history.scaled(size_of(finished)) < window.budgets.fold_tokens:
        return None

    def recorded(mask: Callable[[str], str], keep: Keep) -> tuple[list[Item], str, int]:
        recorder = Recorder(history, lambda path: workspace.name(Path(path)), mask, keep)
        record, pointer = recorder.record(finished)
        return repair_window(window, [*head, *record, *rest]), pointer, recorder.calls

    bare, _, calls = recorded(str, lambda value, origin: UNSTORED)  # only to price it, so nothing needs a mask
    if not calls or not _pays(window, quotes, when, bare):
        return None
    kept = await working_set(gate, workspace, bare, state(), window.allowance(window.budgets.kept_files))
    if not _pays(window, quotes, when, with_working_set(bare, kept)):
        return None
    new, pointer, _ = recorded(gate.store.masker.text, lambda value, origin: gate.store.put(value, origin).pointer)
    detail = "; ".join(filter(None, (f"{counted(calls, 'call')} of finished work", when.why)))
    return Fold(with_working_set(new, kept), pointer, detail)


def _pays(window: Window, quotes: Quotes, when: Occasion, items: list[Item]) -> bool:
    quote = quotes.rewrite(items)
    if quote.before - quote.after < window.budgets.fold_tokens:
        return False
    if when.for_room:
        return quote.after <= window.line * KEPT_SHARE
    least, most = PAYBACK_STEPS
    steps_to_come = min(max(least, totals_of(window.history).steps), most)
    return quote.payback_steps is not None and quote.payback_steps <= steps_to_come
