"""A question as a permission request, which is the one dialog that every editor has."""

from collections.abc import Awaitable, Callable
from typing import Literal

from acp import schema
from msgspec.structs import replace

from agent.text import one_line, visible
from harness.events import Answer, Option, Question, checklist_text
from plimsoll.acp.content import diff_content, text_content

KINDS: dict[str, Literal["allow_once", "allow_always", "reject_once"]] = {
    "yes": "allow_once",
    "always": "allow_always",
    "no": "reject_once",
}
CHOOSE = Option("choose", "Choose one by one")
CHOSEN_ONE_BY_ONE = 30  # rows; nobody answers more dialogs than this


async def ask_with_checklist(question: Question, ask: Callable[[Question], Awaitable[Answer | None]]) -> Answer | None:
    """The dialog has no check boxes, so each row can be asked about by itself. The question then comes back."""
    while True:
        short = len(question.checklist) <= CHOSEN_ONE_BY_ONE
        answer = await ask(replace(question, options=question.options + ((CHOOSE,) if short else ())))
        if answer is None or answer.key != CHOOSE.key:
            left_out = tuple(row.key for row in question.checklist if row.kind == "no")
            return answer and replace(answer, left_out=left_out)
        rows = []
        for row in question.checklist:
            options = (Option("yes", "Include"), Option("no", "Leave out", kind="no"))
            if (choice := await ask(Question(f"{row.label}: {row.detail}", options))) is None:
                return None
            rows.append(replace(row, kind="yes" if choice.key == "yes" else "no"))
        question = replace(question, checklist=tuple(rows))


def options_of(question: Question) -> list[schema.PermissionOption]:
    """The dialog takes no text, so choices that need some are left out, unless one is the only way to refuse."""
    usable = [option for option in question.options if not (option.asks or option.edits)]
    if all(option.kind != "no" for option in usable):
        usable.append(
            next((option for option in question.options if option.kind == "no"), Option("", "Cancel", kind="no"))
        )
    return [
        schema.PermissionOption(
            option_id=option.key or "dismiss",
            name=one_line(visible(f"{option.label}: {option.detail}" if option.detail else option.label), 200),
            kind=KINDS[option.kind],
        )
        for option in usable
    ]


def subject_of(question: Question, call_id: str, call: schema.ToolCallStart | None) -> schema.ToolCallUpdate:
    body = visible(question.body)
    shown = diff_content(call.locations[0].path, body) if question.syntax == "diff" and call and call.locations else []
    above = f"{checklist_text(question.checklist)}\n\n{question.reason}".strip()
    title = f"{question.agent}: {question.title}" if question.agent else question.title
    return schema.ToolCallUpdate(
        tool_call_id=call_id,
        title=one_line(visible(title), 200),
        kind=call.kind if call else "other",
        status="pending",
        content=[*text_content(visible(above)), *(shown or text_content(body))],
        raw_input=call.raw_input if call else None,
    )
