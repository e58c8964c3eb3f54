"""The question that a session has open, and whether the user is expecting one."""

import time
from collections.abc import Callable

from harness.errors import UserError
from harness.events import Answer, Question
from tui.conversation import ConversationScreen
from tui.dialogs.question import QuestionDialog, gist

PROMPT_ANSWER_S = 2  # a question this soon after a command is that command's


class Asking:
    def __init__(self, screen: ConversationScreen, alert: Callable[[str], None], interrupt: Callable[[], None]) -> None:
        self._screen, self._alert, self._interrupt = screen, alert, interrupt
        self._open: tuple[Question, QuestionDialog] | None = None
        self._commanded_at = 0.0

    @property
    def question(self) -> Question | None:
        return self._open[0] if self._open and not self._open[1].result.done() else None

    @property
    def just_commanded(self) -> bool:
        return self._commanded_at > max(self._screen.app.last_input, time.monotonic() - PROMPT_ANSWER_S)

    def expect(self, expected: bool = True) -> None:
        """After a command, which may ask something at once."""
        self._commanded_at = time.monotonic() if expected else 0.0

    async def ask(self, question: Question) -> Answer | None:
        """One that is not expected alerts the user, and leaves the keys with the prompt while they are typing."""
        screen = self._screen
        in_sight = screen in screen.app.screen_stack
        expected = self.just_commanded and in_sight and not (question.call_id or question.agent or screen.dialogs)
        if not expected:
            self._alert(gist(question, 120))
        dialog = QuestionDialog(question, None if expected else lambda: not screen.prompt.text)
        dialog.dismissed = self._interrupt if question.call_id else None
        self._open = question, dialog
        try:
            answer = await dialog.show(screen)
        finally:
            self._open = None
        self.expect(expected)  # a command may have a second question
        return answer

    def answer(self, question: Question, answer: Answer) -> None:
        if not (self._open and question == self.question):
            raise UserError("That question is no longer open.")
        self._open[1].finish(answer)

    def dismiss(self) -> None:
        if self._open:
            self._open[1].finish()

    def rest(self) -> None:
        if self._open:
            self._open[1].rest()
