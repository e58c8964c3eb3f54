"""The sessions that are open in this TUI. Each has a screen of its own, so a switch disturbs nothing on it."""

import asyncio
import itertools
from collections.abc import Callable, Sequence

from textual.screen import Screen

from harness.errors import UserError
from harness.session.interface import Command
from tui.input import MainScreen
from tui.link import Link
from tui.options import Options
from tui.view import View
from tui.widgets.page import PageScreen


class OpenSessions:
    def __init__(self, view: View, commands: Sequence[Command], *, outlived: bool) -> None:
        """Each session gets the `commands`. With `outlived`, the TUI goes on after the last has closed."""
        self._view, self._commands, self._outlived = view, commands, outlived
        self.links: list[Link] = []  # the one that was in sight last comes first
        self.emptied: Callable[[], None] = lambda: None
        self._modes: dict[Link, str] = {}  # Textual's name for a stack of screens
        self._opening: dict[Link, asyncio.Task[None]] = {}
        self._closing: set[asyncio.Task[None]] = set()
        self._numbers = itertools.count(1)

    def find(self, id: str) -> Link | None:
        return next((link for link in self.links if link.id == id), None)

    async def begin(self, screen: MainScreen, options: Options) -> Link:
        """The first, on the screen that is there already."""
        link = self._link(screen, options, self._view.current_mode)
        await link.start()
        return link

    async def add(self, options: Options) -> None:
        screen, mode = MainScreen(options), str(next(self._numbers))
        self._view.add_mode(mode, lambda: screen)
        self.close_pages()
        self._view.mounting.append(mounted := self._view.switch_mode(mode))
        await mounted
        link = self._link(screen, options, mode)
        self._opening[link] = asyncio.create_task(self._start(link))

    def show(self, link: Link) -> None:
        with self._view.batch_update():  # so that the first frame is a current one
            self.close_pages()
            self._view.switch_mode(self._modes[link])
            self.links.sort(key=lambda each: each is not link)
            link.come_into_sight()
            self._view.paint()

    def close(self, link: Link, code: int = 0) -> None:
        if link not in self.links:
            return
        view, in_sight = self._view, link.in_sight
        if len(self.links) == 1 and not self._outlived:
            view.exit(code)
            return
        self.links.remove(link)
        if in_sight and self.links:
            self.show(self.links[0])
        elif in_sight:
            self.close_pages()
            view.switch_mode(view.DEFAULT_MODE)
            self.emptied()
        view.flash(link.last_words())
        self._closing.add(task := asyncio.create_task(self._remove(link)))
        task.add_done_callback(self._closing.discard)

    def survive(self, error: BaseException, screen: Screen[object] | None) -> bool:
        """A fault costs at most the screen that it happened on. False if there is no other work to save."""
        failed = next((link for link in self.links if link.screen is screen), None)
        if screen and not failed and not isinstance(screen, PageScreen):
            return bool(self.links)  # a closed session's
        witness = next((link.session for link in (failed, *self.links) if link and link.session), None)
        if len(self.links) < 2 or not witness:
            return False
        if failed:
            self.close(failed)
        elif isinstance(screen, PageScreen):
            screen.finish()
        self._view.flash(f"{witness.explain(error)} {failed.last_words() if failed else ''}", "bad")
        return True

    async def close_all(self) -> None:
        ends = await asyncio.gather(*self._closing, *map(self._end, self.links), return_exceptions=True)
        if error := next(filter(None, ends), None):
            raise error

    def _link(self, screen: MainScreen, options: Options, mode: str) -> Link:
        link = screen.link = Link(screen, options, self._commands, self.close)
        self._modes[link] = mode
        self.links.insert(0, link)
        return link

    async def _start(self, link: Link) -> None:
        try:
            await link.start()
        except (UserError, OSError) as error:
            self.close(link)
            self._view.flash(str(error), "bad")
        except Exception as error:
            if not self.survive(error, link.screen):
                self._view._handle_exception(error)

    async def _end(self, link: Link) -> None:
        if opening := self._opening.pop(link, None):
            opening.cancel()
            await asyncio.wait([opening])
        await link.close()

    async def _remove(self, link: Link) -> None:
        try:
            await self._end(link)
        except Exception as error:
            self._view.flash(link.session.explain(error) if link.session else str(error), "bad")
        if self._view.is_running:
            await self._view.remove_mode(self._modes.pop(link))

    def close_pages(self) -> None:
        for screen in self._view.screen_stack[::-1]:
            if isinstance(screen, PageScreen):
                screen.finish()
