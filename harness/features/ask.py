"""The `ask` tool: the model puts a question to the user, with answers to choose from."""

import itertools

from msgspec import Struct

from agent.text import one_line
from agent.tool import Effects, Output, Scope, Tool, ToolError
from harness.events import EventBus, Option, Question
from harness.session.session import Session
from harness.window.markers import USER_ANSWERED

DECIDE = "Decide yourself, and say in your answer what you assumed."
MOST_OPTIONS = 8  # with the one for the user's own words, each has a digit


class AskArguments(Struct):
    question: str
    options: list[str]


class Ask(Tool[AskArguments]):
    name = "ask"
    description = "Ask the user to choose, when a wrong guess would be costly."
    arguments = AskArguments

    def __init__(self, events: EventBus) -> None:
        self._events = events

    def effects(self, arguments: AskArguments) -> Effects:
        if not arguments.question.strip() or not 0 < len(arguments.options) <= MOST_OPTIONS:
            raise ToolError(f"Not asked: give a question and 1 to {MOST_OPTIONS} options.")
        return Effects(one_line(arguments.question))

    async def run(self, arguments: AskArguments, scope: Scope) -> Output:
        if not self._events.interactive:
            return Output(head=f"Nobody is there to answer. {DECIDE}", summary="nobody to ask")
        labels = {str(number): label for number, label in enumerate(arguments.options, 1)}
        options = (*itertools.starmap(Option, labels.items()), Option("own", "Something else", asks="Your answer"))
        answer = await self._events.ask(Question("The model asks", options, arguments.question, call_id=scope.call_id))
        if not (said := answer and labels.get(answer.key, answer.text.strip())):
            return Output(head=f"The user gave no answer. {DECIDE}", summary="no answer")
        return Output(head=f"{USER_ANSWERED} {said}", summary=one_line(said, 60))


def install(session: Session) -> None:
    session.add_tool(Ask(session.events))
