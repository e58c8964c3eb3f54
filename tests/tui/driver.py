"""Runs the real app headless, and reads its screen."""

import asyncio
import contextlib
import time

from textual import events
from textual.geometry import Region, Size

from tui.app import PlimsollApp

PATIENCE_S = 60


class Driver:
    def __init__(self, app):
        self.app, self.view = app, app.view

    @property
    def session(self):
        return self.view.session._session

    @property
    def strips(self):
        self.app.paint()
        return self.app.surface.render_lines(Region(0, 0, *self.app.size))

    @property
    def rows(self):
        return [strip.text.rstrip() for strip in self.strips]

    @property
    def screen(self):
        return "\n".join(self.rows)

    def place_of(self, text):
        return next((row.index(text), y) for y, row in enumerate(self.rows) if text in row)

    async def press(self, *keys):
        for key in keys:
            await self.app.on_event(events.Key(key, None))
            await asyncio.sleep(0)

    async def type(self, text):
        for letter in text:
            await self.app.on_event(events.Key({"?": "question_mark", " ": "space"}.get(letter, letter), letter))

    async def paste(self, text):
        await self.app.on_event(events.Paste(text))

    async def send(self, text):
        await self.paste(text)
        await self.press("enter")

    async def say(self, text):
        await self.send(text)
        await self.idle()

    async def mouse(self, kind, x, y):
        await self.app.on_event(kind(None, x, y, 0, 0, 1, False, False, False, x, y))

    async def resize(self, width, height):
        self.app.post_message(events.Resize(Size(width, height), Size(width, height)))
        await self.until(lambda: self.app.surface.size == (width, height))
        self.app.paint()

    async def idle(self):
        await self.until(lambda: not self.session.turns.busy)

    async def sees(self, text):
        await self.until(lambda: text in self.screen)

    async def until(self, condition):
        deadline = time.monotonic() + PATIENCE_S
        while not condition():
            if self.app.failure:
                raise self.app.failure
            assert time.monotonic() < deadline, self.screen
            await asyncio.sleep(0.005)


@contextlib.asynccontextmanager
async def running(options, size=(100, 30), theme="dark", wait=True):
    app = PlimsollApp(options, theme)
    async with app.run_test(size=size):
        driver = Driver(app)
        if wait:
            await driver.until(app.opened.is_set)
        yield driver
    if app.failure:
        raise app.failure
