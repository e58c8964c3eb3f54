"""The keys that can be rebound, with `[keys]` in the settings."""

import re
import unicodedata
from collections.abc import Mapping
from typing import NamedTuple

# action -> (keys, what it does)
DEFAULTS = {
    "send": ("enter", "Send; during a run, steer at the next step"),
    "newline": ("ctrl+j,shift+enter,shift+\r", "New line (or \\ then enter)"),
    "queue": ("alt+enter", "Queue for after this turn (or tab)"),
    "take_back": ("alt+up", "Take back waiting messages (or up)"),
    "complete": ("tab", "Complete; before the first message, next tier"),
    "interrupt": ("escape", "Interrupt; twice, rewind"),
    "clear": ("ctrl+c", "Clear the prompt, or interrupt; twice, exit"),
    "exit": ("ctrl+d", "Exit, from an empty prompt"),
    "mode": ("shift+tab", "Next permission mode"),
    "history": ("ctrl+r", "Search earlier messages"),
    "editor": ("ctrl+g", "Edit the prompt in $EDITOR"),
    "unfold": ("ctrl+x", "Unfold big pastes to edit them"),
    "paste_image": ("ctrl+v", "Paste an image"),
    "expand": ("ctrl+o", "Expand or fold all calls and thinking"),
    "search": ("ctrl+s", "Search the transcript"),
    "context": ("ctrl+l", "Inspect the context window"),
    "agents": ("ctrl+t", "Watch a subagent"),
    "page_up": ("pageup", "Scroll up"),
    "page_down": ("pagedown", "Scroll down"),
    "top": ("ctrl+home", "Go to the start"),
    "bottom": ("ctrl+end", "Go to the end, and follow"),
    "suspend": ("ctrl+z", "Suspend to the shell"),
    "help": ("question_mark", "This list, from an empty prompt"),
}
SHORT_NAMES = {"escape": "esc", "question_mark": "?", "pageup": "pgup", "pagedown": "pgdn"}
# The kitty protocol reports these on their own, and they would come between the two presses of a gesture.
MODIFIER = re.compile(r"(\w+\+)*((left|right)_(shift|control|alt|super|hyper|meta)|(caps|num)_lock|iso_level\d_shift)")


class Press(NamedTuple):
    key: str
    text: str = ""  # what it types, if anything
    action: str = ""


class Keymap:
    def __init__(self, chosen: Mapping[str, str] | None = None) -> None:
        chosen = chosen or {}
        self.unknown = sorted(chosen.keys() - DEFAULTS.keys())
        bound = [(action, keys) for action, (keys, _) in DEFAULTS.items() if action not in chosen]
        bound += [(action, keys) for action, keys in chosen.items() if action in DEFAULTS]  # last, so that they win
        full_names = {short: name for name, short in SHORT_NAMES.items()}
        names = ((key.strip(" ").lower(), action) for action, keys in bound for key in keys.split(","))
        self._actions = {full_names.get(key, key): action for key, action in names if key}

    def press(self, key: str, character: str) -> Press:
        """Not `isprintable`, which would drop the wide space and the joiners that input methods send."""
        types = character and not key.startswith("alt+") and unicodedata.category(character[0]) != "Cc"
        return Press(key, character if types else " " * (key == "space"), self._actions.get(key, ""))

    def keys(self, action: str) -> list[str]:
        bound = (key for key, its_action in self._actions.items() if its_action == action and key.isprintable())
        return [SHORT_NAMES.get(key, key) for key in bound]

    def label(self, action: str) -> str:
        return next(iter(self.keys(action)), "(no key)")
