"""Runs the real app headless, and reads its screen."""

import asyncio
import contextlib
import time

from textual import events
from textual.geometry import Size

from tui.app import PlimsollApp
from tui.keys import full_name

PATIENCE_S = 60


class Driver:
    def __init__(self, app):
        self.app = app

    @property
    def main(self):
        return self.app.main

    @property
    def session(self):
        return self.main.session._session

    @property
    def prompt(self):
        return self.main.prompt

    @property
    def dialogs(self):
        return self.app.screen.dialogs

    @property
    def strips(self):
        """The next frame, without waiting for it."""
        screen = self.app.screen
        for _ in range(3):
            self.app.paint()
            stale = [widget for widget in screen.walk_children() if widget._layout_required]
            for widget in stale:
                widget._check_refresh()
            if not (stale or screen._layout_required):
                break
            screen._refresh_layout()
        return screen._compositor.render_strips()

    @property
    def rows(self):
        return [strip.text.rstrip() for strip in self.strips]

    @property
    def screen(self):
        return "\n".join(self.rows)

    def place_of(self, text):
        return next((row.index(text), y) for y, row in enumerate(self.rows) if text in row)

    async def settle(self):
        """Until every widget has handled what was sent to it."""
        deadline = time.monotonic() + PATIENCE_S
        for _ in range(3):
            pumps = [self.app, *self.app.screen.walk_children(with_self=True)]
            reached = {pump: asyncio.Event() for pump in pumps}
            pumps = [pump for pump in pumps if pump.call_later(reached[pump].set)]
            while waiting := [pump for pump in pumps if pump.is_running and not reached[pump].is_set()]:
                if self.app.failure:
                    raise self.app.failure
                assert time.monotonic() < deadline, waiting
                await asyncio.sleep(0.001)

    async def burst(self, *inputs):
        """All at once, as from a terminal that is typed into faster than it is read."""
        for event in inputs:
            self.app.post_message(event)
        await self.settle()

    async def press(self, *keys):
        await self.burst(*(events.Key(key, None) for key in keys))

    async def type(self, text):
        await self.burst(*(events.Key("space" if letter == " " else full_name(letter), letter) for letter in text))

    async def paste(self, text):
        await self.burst(events.Paste(text))

    async def send(self, text):
        await self.burst(events.Paste(text), events.Key("enter", None))

    async def say(self, text):
        await self.send(text)
        await self.idle()

    async def mouse(self, kind, x, y):
        await self.burst(kind(None, x, y, 0, 0, 1, False, False, False, x, y))

    async def click(self, text, times=1):
        x, y = self.place_of(text)
        self.app.CLICK_CHAIN_TIME_THRESHOLD, self.app._click_chain_last_time = PATIENCE_S, None
        for _ in range(times):
            await self.mouse(events.MouseDown, x, y)
            await self.mouse(events.MouseUp, x, y)

    async def drag(self, start, end):
        for kind, place in ((events.MouseDown, start), (events.MouseMove, end), (events.MouseUp, end)):
            await self.mouse(kind, *place)

    async def resize(self, width, height):
        await self.burst(events.Resize(Size(width, height), Size(width, height)))
        await self.until(lambda: self.app.screen.size == Size(width, height))
        await self.until(lambda: len(self.strips) == height)
        await self.settle()

    async def idle(self):
        await self.until(lambda: not self.session.turns.busy)

    async def sees(self, text):
        await self.until(lambda: text in self.screen)
        await self.settle()

    async def until(self, condition):
        deadline = time.monotonic() + PATIENCE_S
        while not condition():
            if self.app.failure:
                raise self.app.failure
            assert time.monotonic() < deadline, self.screen
            await asyncio.sleep(0.01)


@contextlib.asynccontextmanager
async def running(options, size=(100, 30), theme="dark", wait=True):
    app = PlimsollApp(options, theme)
    async with app.run_test(size=size):
        driver = Driver(app)
        if wait:
            await driver.until(app.opened.is_set)
            await driver.settle()
        yield driver
    if app.failure:
        raise app.failure
