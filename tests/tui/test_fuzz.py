"""Random input for the parsers of keys and of the ranges of /diff. PLIMSOLL_FAULTS=full runs far more."""

import random
import subprocess

from textual import events
from textual._xterm_parser import XTermParser

from harness.errors import UserError
from tests.test_fuzz import ROUNDS, damaged, no_bugs, pytestmark  # noqa: F401
from tui.keys import Keymap, typed_by
from tui.prompt.vim import Vim
from tui.review.browser import open_review

WORDS = [
    "one",
    "a.b",
    "(",
    ")",
    "{x}",
    '"',
    "'",
    " ",
    "  ",
    "\t",
    "\n",
    "\n\n",
    "日本",
    "ß",
    "e\u0301",
    "👍🏽",
    "\u2028",
]
MOVING = [*"hjklwbeWBE0^$G;,_ 23", "gg", "fa", "t(", "F ", "T."]
VIM_KEYS = [*MOVING, *'dcydcyiaiaIAoOsSCxXDYpPr~JvVu.⎋⎋("{<gfzé', "٣"]
KEYS = [
    "\x1b[1089::99;5u",
    "\x1b[1082:1050:114;2;1050u",
    "\x1b[55:63;2;63u",
    "\x1b[27;5;13~",
    "\x1b[1;3A",
    "\x1bф",
    "ψ",
]
CODES = [0, 9, 27, 43, 49, 127, 223, 304, 1089, 0xD800, 57441, 999_999, 0x110000, 10**30]
REVISIONS = [
    *("HEAD", "first", "~", "^", "^!", "^{tree}", "@", "@{1}", "@{u}", "..", "..", "...", ".", ":", ":/two", ":a", "*"),
    *("-", "--all", "--output=made", " ", "\n", "\0", "\x1b[2J", "é", "\ud800", "x" * 200_000),
]


async def test_no_vim_keys_break_the_prompt_and_undo_brings_all_of_it_back(tui):
    dice = random.Random(1)
    async with tui() as ui:
        prompt = ui.prompt

        def press(keys):
            for key in "".join(keys):
                prompt.vim.escape() if key == "⎋" else ui.main.type(key)
                row, column = prompt.cursor_location
                assert column <= len(prompt.document[row]), (text, keys)

        for _ in range(ROUNDS * 5):
            prompt.set("".join(dice.choices(WORDS, k=dice.randrange(12))))
            prompt.history.clear()
            prompt.vim, text = Vim(prompt), prompt.text
            press(["⎋", *dice.choices([*MOVING, "v", "V"], k=6), "⎋"])
            assert prompt.text == text
            press(keys := [*dice.choices(VIM_KEYS, k=15), "⎋"])
            while prompt.history.undo_stack:
                press("u")
            assert prompt.text == text, keys


def test_whatever_a_terminal_sends_the_next_key_is_read_and_no_letter_is_named_as_a_digit():
    dice = random.Random(1)
    for _ in range(ROUNDS * 50):
        code, shifted, place, text = dice.choices([*CODES, ""], k=4)
        made_up = f"\x1b[{code}:{shifted}:{place};{dice.choice(['', 2, 5, 300])};{text}u"
        sequence = dice.choice([made_up, damaged((dice.choice(KEYS) * 100).encode(), dice).decode(errors="replace")])
        *keys, last = (each for each in XTermParser().feed(f"{sequence}\x1b[99;5u") if isinstance(each, events.Key))
        assert last.key == "ctrl+c", sequence
        assert not any(typed_by(key).isalpha() and key.key.isdigit() for key in keys if sequence != made_up), sequence


async def test_any_binding_in_the_settings_leaves_the_other_keys_working(tui):
    dice, parts = random.Random(1), ["ctrl", "+", "+", ",", " ", "Ж", "ß", "İ", "?", "esc", "f1", "\t", "\0", "["]
    async with tui() as ui:
        for _ in range(ROUNDS * 5):
            ui.app.use_keys(keymap := Keymap({"mode": "".join(dice.choices(parts, k=dice.randrange(5)))}))
            assert keymap.label("mode").isprintable()
            ui.prompt.set("text")
            await ui.press("ctrl+c")
            assert not ui.prompt.text, keymap.keys("mode")


async def test_any_range_is_shown_or_refused_and_changes_nothing(tui, repo):
    def git(*arguments):
        return subprocess.check_output(["git", "-c", "user.name=a", "-c", "user.email=a@b", *arguments], cwd=repo)

    git("init", "-q")
    for name in ("one", "two"):
        (repo / "a").write_text(name)
        git("add", "a")
        git("commit", "-qm", name)
    git("tag", "first", "HEAD~")
    dice, before, shown = random.Random(1), git("status", "--porcelain", "--branch"), []
    async with tui() as ui:
        for scope in ["first..", *("".join(dice.choices(REVISIONS, k=dice.randint(1, 3))) for _ in range(ROUNDS * 5))]:
            try:
                shown += (await open_review(ui.main.session, scope))._files.entries
            except UserError as error:
                assert any(words in str(error) for words in ("Git has no commit", "o file has changed", "too long")), (
                    scope[:50]
                )
    assert {change.path for change in shown} == {"a"}
    assert git("status", "--porcelain", "--branch") == before
