"""Keeps the goal in sight: the to-do list, and a reminder far from the last message."""

from msgspec import Struct

from agent.text import one_line
from agent.tool import Effects, Output, Scope, Tool
from harness.log.history import Branch
from harness.log.records import TODOS, Todo
from harness.session.session import Session

REMIND_AFTER_STEPS = 40  # most turns end sooner, and pay nothing for this
REQUEST_CHARACTERS = 400
BOXES = {"pending": "[ ]", "active": "[>]", "done": "[x]"}


class TodoArguments(Struct):
    items: list[Todo]


def open_todos(branch: Branch) -> str:
    lines = [f"{BOXES[todo.status]} {todo.text}" for todo in branch.latest(TODOS) or () if todo.status != "done"]
    return "\n".join(["Open to-do items:", *lines]) if lines else ""


class TodoTool(Tool[TodoArguments]):
    name = "todo"
    description = (
        "Replace your to-do list. Only for work of several parts; send it along with other calls. A done item's steps "
        "may fold away, so give it a conclusion if later items need what you learnt."
    )
    arguments = TodoArguments

    def __init__(self, session: Session) -> None:
        self._session = session

    def effects(self, arguments: TodoArguments) -> Effects:
        return Effects(next((todo.text for todo in arguments.items if todo.status == "active"), ""))

    async def run(self, arguments: TodoArguments, scope: Scope) -> Output:
        self._session.record(TODOS, arguments.items)
        progress = f"{sum(todo.status == 'done' for todo in arguments.items)} of {len(arguments.items)} done"
        return Output(head=progress, summary=progress)


def steps_since_goal(branch: Branch) -> int:
    steps = 0
    for item in reversed(branch.items):
        if item.source in ("user", "checkpoint") or item.kind == "reminder":
            break
        steps += item.source == "reply"
    return steps


def install(session: Session) -> None:
    async def keep_in_sight() -> None:
        if session.inbox.steering:
            return
        branch = session.history.branch
        if branch.said and steps_since_goal(branch) >= REMIND_AFTER_STEPS:
            latest = next((item for item in reversed(branch.said) if item.prompt), branch.said[-1])  # not a /pin
            request = one_line(latest.message.text, REQUEST_CHARACTERS)
            session.note(
                f"The user's latest request: {request}\n{open_todos(branch)}".strip(), title="reminder", kind="reminder"
            )

    session.add_tool(TodoTool(session))
    session.seams.before_request.append(keep_in_sight)
    session.seams.carried.append(lambda: open_todos(session.history.branch))
