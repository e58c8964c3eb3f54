"""Seeded random keys, clicks and resizes over every screen."""

import asyncio
import os
import random

import pytest
from textual import events

from harness.events import Option, Question
from tests.fake import Call
from tests.tui import scenes
from tui.desktop import Desktop

KEYS = "enter enter escape escape tab up down left right pageup pagedown home end backspace ctrl+w ctrl+y ctrl+r ctrl+s"
KEYS += " ctrl+l ctrl+o ctrl+t ctrl+f ctrl+x ctrl+underscore alt+z alt+enter shift+left ctrl+home"
COMMANDS = "/diff /diff /context /resume /theme /help /meters /open /answer /undo /find"
FILES = tuple(Option(name, name) for name in "ab")
QUESTIONS = (
    Question("Run?", scenes.APPROVAL, body="echo\n" * 40, call_id="1"),
    Question("Edit", body="text", editable=True),
    Question("Files", checklist=FILES),
    Question("Many", FILES * 6),
)


@pytest.mark.parametrize("seed", range(int(os.environ.get("PLIMSOLL_SEEDS", 1))))
async def test_no_order_of_inputs_ends_the_app_or_strands_the_keys(tui, fake, repo, monkeypatch, seed):
    monkeypatch.setattr(Desktop, "open_in_editor", lambda *ignored: asyncio.sleep(0))
    chance = random.Random(seed)
    (repo / "a.py").write_text("x = 1\n" + "\n" * 9 + "y = 1\n")
    fake.script(Call("bash", command="sed -i s/1/2/ a.py; seq 3 > b.txt"), scenes.ANSWER)
    async with tui() as ui:
        await ui.say("go")

        def place():
            return chance.randrange(ui.app.size.width), chance.randrange(ui.app.size.height)

        async def ask():
            ui.app.spawn(ui.session.ask(chance.choice(QUESTIONS)))

        async def command():
            ui.app.run_command(chance.choice(COMMANDS.split())) if not ui.session.turns.busy else None

        moves = [
            *[lambda: ui.press(*chance.choices(KEYS.split(), k=2))] * 3,
            *[lambda: ui.type("".join(chance.choices("npcrRsv[]123 /@qdé", k=3)))] * 2,
            *[lambda: ui.drag(*[place()] * 2)] * 2,
            lambda: ui.drag(place(), place()),
            lambda: ui.mouse(events.MouseScrollUp, *place()),
            lambda: ui.paste(chance.choice(["[b\n" * 20, "\x1b[2J word"])),
            lambda: ui.resize(chance.choice([30, 80, 170]), chance.choice([8, 24, 45])),
            *(ask, command, command),
        ]
        for _ in range(100):
            await chance.choice(moves)()
            assert all(row.isprintable() for row in ui.rows) and not ui.app.failure
            assert ui.app.focused or ui.app.screen is not ui.main
