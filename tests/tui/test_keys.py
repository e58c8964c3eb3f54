"""Vim's keys, and layouts with other letters."""

import pytest
from textual._xterm_parser import XTermParser

from harness.settings.load import user_settings_path

TEXT = 'say foo.bar(one, "two words") now\n  second line\n\nlast'
# Keys from the start of TEXT, with ⎋ for Esc, and what vim makes of them.
CASES = {
    "wdw": 'say .bar(one, "two words") now\n  second line\n\nlast',
    "wcWx⎋w.": 'say x x words") now\n  second line\n\nlast',
    "f,ci(a⎋$bD": "say foo.bar(a) \n  second line\n\nlast",
    'fwdi"0d2e': '.bar(one, "") now\n  second line\n\nlast',
    "jddpggJ": 'say foo.bar(one, "two words") now\n  second line\nlast',
    "dto~f(lyiwGp": 'Oo.bar(one, "two words") now\n  second line\n\nloneast',
    "to;;D": "say foo.bar\n  second line\n\nlast",
    "jvVdcwnew⎋": 'say foo.bar(one, "two words") now\nnew\nlast',
    "jVjdOnew⎋": 'say foo.bar(one, "two words") now\nnew\nlast',
    "wvec!⎋Gdd2ggwwrX": 'say !.bar(one, "two words") now\n  second line\n',
}


def keys_in(sequences):
    parser = XTermParser()
    return [event for sequence in sequences for event in parser.feed(sequence)]


async def vim(ui, keys):
    ui.prompt.set(TEXT)
    await ui.press("escape")
    for number, part in enumerate(f"gg0{keys}".split("⎋")):
        await ui.press(*["escape"] * bool(number))
        await ui.type(part)
    result = ui.prompt.text
    await ui.type("i") if ui.prompt.vim.mode == "normal" else None
    return result


async def test_vim_keys(tui, fake):
    async with tui() as ui:
        await ui.send("/vim")
        await ui.sees("keys are on")
        assert "vim = true" in user_settings_path().read_text()
        assert {keys: await vim(ui, keys) for keys in CASES} == CASES
    async with tui() as ui:
        await ui.type("один два три")
        await ui.press("escape")
        await ui.burst(*keys_in("0веа"))  # 0, then d and t by their place, and the letter to find
        await ui.sees("NORMAL")
        await ui.press("enter")
        await ui.until(lambda: fake.steps)
        assert fake.steps[0].text.endswith("а три")
        assert "два" not in fake.steps[0].text
        assert ui.prompt.vim.mode == "insert"


@pytest.mark.parametrize(
    ("sequence", "key", "text"),
    [
        ("\x1b[1089::99;5u", "ctrl+c", None),  # Russian, in kitty
        ("\x1b[1089;5u", "ctrl+c", None),  # in a terminal that gives no place
        ("\x1b[3649::99;5u", "ctrl+c", None),  # Thai
        ("\x1b[1082:1050:114;2;1050u", "R", "К"),
        ("\x1b[1098::93;;1098u", "right_square_bracket", "ъ"),
        ("\x1b[106::99;5u", "ctrl+j", None),  # Dvorak
        ("\x1b[233::50;;233u", "é", "é"),  # AZERTY has it on the 2
        ("\x1b[55:63;2;63u", "question_mark", "?"),
        ("ψ", "c", "ψ"),
    ],
)
def test_a_key_is_named_by_its_place_and_types_its_own_letter(sequence, key, text):
    (event,) = keys_in([sequence])
    assert event.key == key
    assert text is None or event.character == text
