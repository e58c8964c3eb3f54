"""Snapshots. UPDATE_SCREENS=1 writes them anew; SCREEN_PICTURES=FOLDER also saves each as PNG, dark and light."""

import os
import re
from pathlib import Path

import pyte
import pytest
from rich.console import Console

from scripts.picture import picture
from tests.tui import scenes
from tests.tui.driver import running
from tui.options import Options
from tui.theme import Theme

TRUE_COLOUR = Console(color_system="truecolor")
SCREENS = Path(__file__).with_name("screens")
SCROLLBAR = re.compile("(?<= )[▁-▇](?=│|$)")  # its ends depend on what happens to have been laid out
SIZES = ((80, 24), (160, 50))
LISTS_COMMANDS = ("keys",)  # only their first screen is the TUI's own


async def check(ui, name):
    shots = []
    for width, height in SIZES:
        await ui.resize(width, height)
        if not (name in LISTS_COMMANDS and shots):
            rows = (SCROLLBAR.sub(" ", row).rstrip() for row in ui.rows)
            shots.append("\n".join(rows).replace(ui.session.id, "20270115-00000000"))
        for theme in ("light", "dark") if (folder := os.environ.get("SCREEN_PICTURES")) else ():
            ui.app.use_theme(Theme(theme))
            await ui.settle()
            assert ui.strips
            screen = pyte.Screen(width, height)
            pyte.Stream(screen).feed("\r\n".join(strip.render(TRUE_COLOUR) for strip in ui.strips))
            picture(screen).save(Path(folder, f"{name}-{width}-{theme}.png"))
    text, file = "\n\n".join(shots) + "\n", SCREENS / f"{name}.txt"
    if os.environ.get("UPDATE_SCREENS"):
        file.write_text(text)
    assert text == file.read_text()


@pytest.mark.parametrize("scene", scenes.SCENES, ids=lambda scene: scene.__name__)
async def test_screen(scene, repo, fake, unhurried):
    flags = {"max_cost": 5, "cache": {"refresh": False, "lifetime": "5m"}}
    async with running(Options("", flags, repo, launch={"clock": lambda: scenes.NOW}), SIZES[0]) as ui:
        await scene(ui)
        await check(ui, scene.__name__)


async def test_screen_with_no_key(repo, unhurried):
    async with running(Options("", {}, repo), SIZES[0], wait=False) as ui:
        await ui.sees("Connect a model")
        await check(ui, "no_key")
