import re

import pytest

from agent.events import TextDelta
from agent.figures import show_dollars
from harness.errors import UserError
from harness.paths import config_dir
from tests.fake import Call
from tests.tui import scenes
from tui.theme import Theme, theme_files

WIDE = (130, 40)


async def test_the_meters_show_what_the_provider_reported(tui, fake):
    fake.script(Call("bash", command="seq 2000"), Call("bash", command="true"))
    async with tui(size=WIDE) as ui:
        await ui.say("go")
        assert f"last read {fake.steps[-1].usage.read:,}" in ui.screen
        assert re.search(rf"COST +{re.escape(show_dollars(fake.bill))}", ui.screen)
        assert re.search(r"warm \d+:\d\d", ui.screen) and ui.main.dashboard.next_change()
        fake.advance(4000)
        assert "Cold cache: the next message costs ~$" in ui.screen
        assert ui.main.dashboard.next_change() is None  # so no timer runs


async def test_unknown_is_never_zero(tui, fake):
    fake.flavour = "bare"
    async with tui(size=WIDE, model="openai/local-model") as ui:
        await ui.say("go")
        assert "hit ?" in ui.screen and "last read ?" in ui.screen and "$0" not in ui.screen
        assert "free" in ui.screen and "$?" not in ui.screen


async def test_the_window_fills_while_a_reply_streams(tui):
    async with tui(size=WIDE) as ui:
        await scenes.answer(ui)
        assert re.search(r" 47\.\dk / 200k", ui.screen)
        before = ui.screen.count("▆")
        ui.session.emit(TextDelta("words \n\n" * 5000))
        assert re.search(r"~57\.\dk / 200k", ui.screen) and ui.screen.count("▆") > before


async def test_a_wide_but_short_terminal_keeps_the_cost_and_the_to_do(tui):
    async with tui(size=(120, 24)) as ui:
        await scenes.answer(ui)
        assert "COST" in ui.screen and "Use the injected clock" in ui.screen


async def test_the_cause_of_a_retry_and_a_long_remark_are_shown_whole(tui, fake):
    fake.fail(529, retry_after=30, message="the servers are busier than they have ever been, sorry")
    async with tui(size=(80, 24)) as ui:
        await ui.send("go")
        await ui.sees("Trying again in")
        ui.app.flash("word " * 25 + "end.")
        assert "sorry" in ui.screen and "word end." in ui.screen and len(ui.rows) == 24
        await ui.press("escape")


async def test_no_color_leaves_shapes(tui, monkeypatch):
    monkeypatch.setenv("NO_COLOR", "1")
    async with tui(size=WIDE) as ui:
        await scenes.answer(ui)
        styles = {part.style for strip in ui.strips for part in strip if part.style}
        assert all(colour.is_default for style in styles for colour in (style.color, style.bgcolor) if colour)
        assert "■■■■▲▲▲▲" in ui.screen and "▲ output" in ui.screen


async def test_the_banner_is_never_covered(tui):
    async with tui(banner="DEMO: scripted") as ui:
        await scenes.inspector(ui)
        assert "DEMO: scripted" in ui.rows[0]


def test_every_built_in_theme_is_readable():
    def light(colour):
        parts = (
            value / 12.92 if value <= 0.04045 else ((value + 0.055) / 1.055) ** 2.4
            for value in colour.triplet.normalized
        )
        return sum(part * weight for part, weight in zip(parts, (0.2126, 0.7152, 0.0722), strict=True)) + 0.05

    for name in theme_files().keys() - {"terminal", "mono"}:
        for role in ("", "muted", "accent", "good", "warn", "bad", "match", "selection", "added", "removed"):
            style = Theme(name).style(role)
            darker, lighter = sorted((light(style.color), light(style.bgcolor)))
            assert lighter / darker > (4.5 if name in ("dark", "light", "high-contrast") else 3.5), (name, role)


@pytest.mark.parametrize(
    ("text", "cause"), [('acent = "red"', "`acent` is not a role"), ('bad = "rde"', "rde"), ("=", "Cannot read")]
)
def test_a_faulty_theme_names_its_cause(text, cause):
    (config_dir() / "themes").mkdir(parents=True)
    (config_dir() / "themes/mine.toml").write_text(text)
    with pytest.raises(UserError, match=cause):
        Theme("mine")
