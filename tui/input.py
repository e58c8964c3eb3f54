"""What each key and the mouse do. All of it runs in the order typed, so Enter never overtakes the text before it."""

from __future__ import annotations

import time
from collections.abc import Callable
from typing import TYPE_CHECKING

from textual import events

from tui.dialogs.picker import Picker
from tui.dialogs.search import FindBar
from tui.keys import MODIFIER, Press
from tui.view import View

if TYPE_CHECKING:
    from tui.link import Link

TWICE_S = 1.5  # two presses this close are one gesture
WHEEL_ROWS = 3
SCROLLS = ("page_up", "page_down", "top", "bottom")  # reading is not typing, so a question keeps the keys
COMMAND_KEYS = {"mode": "/mode next", "context": "/context", "agents": "/watch", "help": "/help"}


class InputHandler:
    def __init__(self, view: View, leave: Callable[[], None]) -> None:
        self._view, self._prompt, self._leave = view, view.prompt, leave
        self.link: Link | None = None
        self._armed = ("", 0.0)  # an action that does more if it is repeated
        transcript = view.transcript
        self._actions: dict[str, Callable[[], object]] = {
            "send": self._send,
            "newline": lambda: self._prompt.editor.insert("\n"),
            "queue": lambda: self._submit(after_turn=True),
            "take_back": self._take_back,
            "complete": self._complete,
            "interrupt": self._interrupt,
            "clear": self._clear,
            "exit": leave,
            "history": self._search_history,
            "editor": lambda: self._prompt.set(view.desktop.edit(self._prompt.text)),
            "unfold": lambda: self._prompt.set(self._prompt.text),
            "paste_image": lambda: view.spawn(self._paste_clipboard()),
            "expand": transcript.toggle_all,
            "search": lambda: view.open(FindBar(view, transcript, -1)),
            "page_up": lambda: transcript.page(-1),
            "page_down": lambda: transcript.page(1),
            "top": transcript.to_start,
            "bottom": transcript.to_end,
        }

    def key(self, key: str, character: str) -> None:
        if MODIFIER.fullmatch(key):
            return
        view, press = self._view, self._view.keys.press(key, character)
        view.transcript.deselect()
        if press.action != self._armed[0]:
            self._armed = ("", 0.0)
        if press.action == "suspend":
            view.desktop.suspend()
        elif dialog := next((dialog for dialog in reversed(view.dialogs) if dialog.takes(press)), None):
            dialog.key(press)
        else:
            if press.action not in SCROLLS:
                view.last_input = time.monotonic()
            self._prompt_key(press)

    def paste(self, text: str) -> None:
        if not any(dialog.paste(text) for dialog in reversed(self._view.dialogs)):
            self._view.last_input = time.monotonic()
            self._prompt.paste(text)

    def mouse(self, event: events.MouseEvent) -> None:
        view = self._view
        if isinstance(event, events.MouseScrollUp | events.MouseScrollDown):
            rows = WHEEL_ROWS if isinstance(event, events.MouseScrollDown) else -WHEEL_ROWS
            if not any(dialog.scroll(rows) for dialog in reversed(view.dialogs)):
                view.transcript.scroll(rows)
        elif view.selectable and event.button == 1:
            viewport, top = view.selectable
            if isinstance(event, events.MouseDown):
                viewport.press(event.screen_x, event.screen_y - top)
            elif isinstance(event, events.MouseMove):
                viewport.drag(event.screen_x, event.screen_y - top)
            elif isinstance(event, events.MouseUp) and (text := viewport.release()):
                view.spawn(self._copy(text))

    def _prompt_key(self, press: Press) -> None:
        link, empty = self.link, not self._prompt.editor.text
        if press.key == "up" and empty and link and link.waiting:
            self._take_back()
        elif press.key == "end" and empty:
            self._view.transcript.to_end()
        elif not press.action or (not empty and (press.text or press.action == "exit")):
            self._prompt.key(press)
        elif press.action not in COMMAND_KEYS:
            self._actions[press.action]()
        elif link and link.session:
            link.submit(COMMAND_KEYS[press.action])

    def _again(self, action: str) -> bool:
        repeated = self._armed[0] == action and time.monotonic() - self._armed[1] < TWICE_S
        self._armed = ("", 0.0) if repeated else (action, time.monotonic())
        return repeated

    def _send(self) -> None:
        if choice := self._prompt.choice:
            self._prompt.accept(choice)
        if (not choice or choice.runs) and not self._prompt.continue_line():
            self._submit()

    def _submit(self, *, after_turn: bool = False) -> None:
        view, text = self._view, self._prompt.text
        if not text.strip():
            return
        if self.link and self.link.ready:
            self.link.send(text, after_turn=after_turn)  # if this raises, the text stays in the prompt
        else:
            view.early.append(text)
        self._prompt.set("")
        view.flash("")
        view.transcript.to_end()

    def _complete(self) -> None:
        link = self.link
        if choice := self._prompt.choice:
            self._prompt.accept(choice)
        elif link and link.busy:
            self._submit(after_turn=True)
        elif self._view.tiers:
            self._view.tiers.select_next()

    def _take_back(self) -> None:
        view = self._view
        early, view.early = view.early, []
        self._prompt.give_back(early + (self.link.take_back() if self.link else []))

    def _interrupt(self) -> None:
        view, link = self._view, self.link
        if self._prompt.menu:
            self._prompt.close_menu()
        elif view.early:
            self._take_back()
        elif link and link.busy:
            link.interrupt()
        elif link and view.session and view.session.pinned:
            view.transcript.to_end()
            if self._again("interrupt"):
                link.submit("/rewind")

    def _clear(self) -> None:
        view = self._view
        if self._prompt.editor.text:
            self._prompt.set("")
        elif self._again("clear"):
            self._leave()
        else:
            if self.link:
                self.link.interrupt()
            view.flash(f"Press {view.keys.label('clear')} again to exit.")

    def _search_history(self) -> None:
        def chosen() -> None:
            if not picker.result.cancelled() and (text := picker.result.result()):
                self._prompt.set(text)

        picker = Picker("History", self._prompt.history.entries, lambda text: (text, ""))
        picker.result.add_done_callback(lambda _: chosen())
        self._view.open(picker)

    async def _copy(self, text: str) -> None:
        self._view.flash(await self._view.desktop.copy(text))

    async def _paste_clipboard(self) -> None:
        path = await self._view.desktop.save_clipboard_image()
        self._prompt.editor.insert(f'@"{path}" ' if " " in str(path) else f"@{path} ")
