"""Where finished work ends and work in progress begins. The log alone says."""

from collections.abc import Iterator
from typing import NamedTuple

from harness.log.entries import Item, Prompt, Record, TurnEnded
from harness.log.history import Branch
from harness.log.records import MODE_TOLD, TODOS, Todo


class Progress(NamedTuple):
    finished: int  # the number of items in the window that belong to finished work
    steps: int  # replies since then; the one that closed a to-do item is not counted


def progress(branch: Branch) -> Progress:
    """Work is finished once its turn has ended by itself, or the model has closed a to-do item and another is open.

    After the last item comes the answer, which must be written with the work in view.
    The reply that closes an item is itself in progress, since its other calls mostly begin the next one.
    """
    first: Item | None = None
    steps, closing = 0, False
    for entry in reversed(branch.entries):
        if isinstance(entry, Item):
            first = entry
            if entry.source == "reply" and closing:
                break
            steps += entry.source == "reply"
        elif isinstance(entry, TurnEnded) and _finishes(branch, entry):
            break
        elif isinstance(entry, Record) and entry.topic == TODOS.name:
            goes_on = any(todo.status != "done" for todo in TODOS.read(entry))
            closing = closing or (goes_on and any(closed_by(branch, entry)))
    if first is None:
        return Progress(len(branch.items), 0)
    # A checkpoint may have taken the first of them, and with it all that was finished.
    return Progress(next((at for at, item in enumerate(branch.items) if item.id == first.id), 0), steps)


def _finishes(branch: Branch, end: TurnEnded) -> bool:
    """What was read for a plan is needed to carry it out, and people often import in the middle of a task."""
    modes = [MODE_TOLD.read(record) for record in branch.records[MODE_TOLD.name] if record.id < end.id]
    imported = not any(isinstance(entry, Prompt) and entry.id < end.id for entry in branch.entries)
    return end.outcome == "done" and not end.message and not imported and modes[-1:] != ["plan"]


def closed_by(branch: Branch, record: Record) -> Iterator[Todo]:
    """The items that this version of the to-do list has closed."""
    earlier = next((each for each in reversed(branch.records[TODOS.name]) if each.id < record.id), None)
    done = {todo.text for todo in TODOS.read(earlier) if todo.status == "done"} if earlier else set()
    return (todo for todo in TODOS.read(record) if todo.status == "done" and todo.text not in done)
