"""What each key does on the main screen."""

from __future__ import annotations

import time
from typing import TYPE_CHECKING, Any

from textual.actions import SkipAction
from textual.binding import Binding

from tui.conversation import ConversationScreen
from tui.dialogs.picker import Picker
from tui.dialogs.search import FindBar
from tui.keys import DEFAULTS, bindings
from tui.options import Options
from tui.prompt.box import Completion
from tui.widgets.dialog import Dialog
from tui.widgets.editor import Editor

if TYPE_CHECKING:
    from tui.link import Link

TWICE_S = 1.5  # two presses this close are one gesture
READING = ("page_up", "page_down", "top", "bottom", "mode", "board")  # these work whatever has the focus
OPENING = ("context", "agents", "search", "expand")  # and these unless another field has it
ANSWERING = ("send", "complete", "interrupt", "clear")  # a dialog has its own use for these keys


class MainScreen(ConversationScreen):
    BINDINGS = [
        *bindings(*(action for action in DEFAULTS if action != "suspend")),
        Binding("up", "arrow(-1)", priority=True),
        Binding("down", "arrow(1)", priority=True),
        Binding("end", "follow", priority=True),
    ]

    def __init__(self, options: Options) -> None:
        super().__init__(options)
        self.link: Link | None = None
        self._armed = ("", 0.0)  # an action that does more if it is repeated
        self._key = ""  # the last one, by its place

    def key_pressed(self, key: str) -> None:
        action, self._key = self.app.keymap.action(key), key
        self.transcript.deselect()
        if action and action not in (*READING, *OPENING, *ANSWERING) and not isinstance(self.focused, Editor):
            self.refocus()  # a question's list has no use for it, so it is for the prompt
        if action != self._armed[0]:
            self._armed = ("", 0.0)
        if self.focused is self.prompt and action not in READING:
            self.app.last_input = time.monotonic()
        self.app.redraw_soon() if len(key) == 1 else self.app.redraw_in(0)

    def type(self, text: str, *, pasted: bool = False) -> None:
        if not isinstance(self.focused, Editor):
            self.refocus()  # words are for the prompt, unless another field has the focus
        vim = self.prompt.vim if self.focused is self.prompt and not pasted else None
        if vim and text in "/!" and not self.prompt.text:
            vim.insert()
        if vim and vim.mode != "insert":
            vim.press(self._key if len(self._key) == 1 else text, text)
        else:
            super().type(text, pasted=pasted)

    def check_action(self, action: str, parameters: tuple[object, ...]) -> bool:
        in_a_field = isinstance(self.focused, Editor)
        return self.focused is self.prompt or action in READING or (action in OPENING and not in_a_field)

    @property
    def _dialog(self) -> Dialog[Any] | None:
        return next((dialog for dialog in reversed(self.dialogs) if isinstance(dialog, Dialog)), None)

    def _if_empty(self) -> None:
        """Otherwise the key types or edits."""
        if self.prompt.text:
            raise SkipAction

    def _again(self, action: str) -> bool:
        repeated = self._armed[0] == action and time.monotonic() - self._armed[1] < TWICE_S
        self._armed = ("", 0.0) if repeated else (action, time.monotonic())
        return repeated

    # Sending.

    def pick(self, choice: Completion) -> None:
        self.prompt.accept(choice)
        if choice.runs:
            self._submit()

    def action_send(self) -> None:
        if choice := self.prompt.choice:
            self.pick(choice)
        elif not self.prompt.text and self.lend_terminal:
            self.lend_terminal()
        elif not self.prompt.continue_line():
            self._submit()

    def action_newline(self) -> None:
        self.prompt.type("\n")

    def action_queue(self) -> None:
        """With no turn to wait for it is a new line, which is what the key means in most other programs."""
        self._submit(after_turn=True) if self.link and self.link.busy else self.action_newline()

    def action_complete(self) -> None:
        if choice := self.prompt.choice:
            self.prompt.accept(choice)
        elif dialog := self._dialog:
            dialog.take_keys()
        elif self.link and self.link.busy:
            self._submit(after_turn=True)
        elif self.tiers:
            self.tiers.select_next()

    def _submit(self, *, after_turn: bool = False) -> None:
        if not (text := self.prompt.message).strip():
            return
        if self.link and self.link.ready:
            self.link.send(text, after_turn=after_turn)  # if this raises, the text stays in the prompt
        else:
            self.early.append(text)
        self.prompt.set("")
        if self.prompt.vim:
            self.prompt.vim.insert()
        self.app.flash("")
        self.transcript.to_end()

    def action_take_back(self) -> None:
        early, self.early = self.early, []
        self.prompt.give_back(early + (self.link.take_back() if self.link else []))

    def action_arrow(self, step: int) -> None:
        self._if_empty()
        if dialog := self._dialog:
            dialog.take_keys()
        elif step < 0 and self.link and self.link.waiting:
            return self.action_take_back()
        raise SkipAction  # on to whatever has the focus now

    # Stopping.

    def action_interrupt(self) -> None:
        link, vim = self.link, self.prompt.vim
        if vim and vim.takes_escape and (self.prompt.text or not (self._dialog or (link and link.busy))):
            self.prompt.close_menu()
            vim.escape()
        elif self.prompt.choice:
            self.prompt.close_menu()
        elif dialog := self._dialog:
            dialog.action_close()
        elif self.early:
            self.action_take_back()
        elif link and link.busy:
            link.interrupt()
        elif link and self.session and self.session.pinned:
            self.transcript.to_end()
            link.submit("/rewind") if self._again("interrupt") else link.tell_what_goes_on()

    def action_background(self) -> None:
        self._if_empty()
        if not (self.session and self.session.send_to_background()):
            self.app.flash("No command is running.", "muted")

    def action_clear(self) -> None:
        if selected := self.prompt.selected_text:
            self.app.copy(selected)
            self.prompt.move_cursor(self.prompt.cursor_location)
        elif self.prompt.text:
            self.prompt.set("")
        elif self._again("clear"):
            self.action_exit()
        else:
            if self.link:
                self.link.interrupt()
            self.app.flash(f"Press {self.app.keymap.label('clear')} again to exit.")

    def action_exit(self) -> None:
        self._if_empty()
        self.link.leave() if self.link else self.app.exit(0)

    # The prompt's text.

    def action_history(self) -> None:
        async def search() -> None:
            if text := await Picker("History", self.prompt.sent.entries, lambda text: (text, "")).show():
                self.prompt.set(text)

        vim = self.prompt.vim
        self.prompt.action_redo() if vim and vim.mode == "normal" and self.prompt.text else self.app.spawn(search())

    async def action_editor(self) -> None:
        self.prompt.set(await self.app.desktop.edit(self.prompt.message))

    def action_unfold(self) -> None:
        self.prompt.set(self.prompt.message)

    def action_paste_image(self) -> None:
        async def paste() -> None:
            path = await self.app.desktop.save_clipboard_image()
            self.prompt.type(f'@"{path}" ' if " " in str(path) else f"@{path} ", pasted=True)

        self.app.spawn(paste())

    # Reading.

    def action_expand(self) -> None:
        self.transcript.toggle_all()

    def action_search(self) -> None:
        FindBar(self.transcript, -1).open()

    def action_page_up(self) -> None:
        self._page(-1)

    def action_page_down(self) -> None:
        self._page(1)

    def _page(self, pages: int) -> None:
        if not (self._dialog and self._dialog.page(pages)):
            self.transcript.page(pages)

    def action_top(self) -> None:
        self.transcript.to_start()

    def action_bottom(self) -> None:
        self.transcript.to_end()

    def action_follow(self) -> None:
        self._if_empty()
        self.transcript.to_end()

    # Keys that stand for a command.

    def action_mode(self) -> None:
        self.app.run_command("/mode next")

    def action_context(self) -> None:
        if self.tiers and self.tiers.display and self.session and not self.session.pinned:  # no window to show yet
            self.app.spawn(self.tiers.choose_ladder())
        else:
            self.app.run_command("/context")

    def action_agents(self) -> None:
        self.app.run_command("/watch")

    def action_board(self) -> None:
        self.app.show_board()

    def action_help(self) -> None:
        self._if_empty()
        self.app.run_command("/help")
