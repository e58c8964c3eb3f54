"""The keys that can be rebound, with `[keys]` in the settings."""

import re
import unicodedata
from collections.abc import Mapping
from enum import Enum
from typing import Any, cast

from textual import events
from textual._ansi_sequences import ANSI_SEQUENCES_KEYS
from textual.binding import Binding
from textual.keys import _character_to_key

from tui.layouts import by_place

# action -> (keys, what it does)
DEFAULTS = {
    "send": ("enter", "Send; while the agent works, it gets the message at its next step"),
    "newline": ("ctrl+j,shift+enter,shift+\r", "New line (or \\ then enter)"),
    "queue": ("alt+enter", "While the agent works, send after this turn (or tab); otherwise a new line"),
    "take_back": ("alt+up", "Take back queued messages (or up)"),
    "complete": ("tab", "Complete; before the first message, next tier"),
    "interrupt": ("escape", "Interrupt; twice, rewind"),
    "clear": ("ctrl+c", "Clear the prompt, or interrupt; twice, exit"),
    "exit": ("ctrl+d", "Close this session, from an empty prompt"),
    "mode": ("shift+tab", "Next permission mode"),
    "history": ("ctrl+r", "Search earlier messages"),
    "editor": ("ctrl+g", "Edit the prompt in $EDITOR"),
    "unfold": ("ctrl+x", "Expand a long paste, to edit it"),
    "paste_image": ("ctrl+v", "Paste an image"),
    "expand": ("ctrl+o", "Expand or fold all calls and thinking"),
    "search": ("ctrl+s", "Search the transcript"),
    "context": ("ctrl+l", "Inspect the context window; before the first message, choose a ladder"),
    "agents": ("ctrl+t", "Watch a subagent"),
    "board": ("ctrl+q", "The board of sessions: switch, answer, or start another task"),
    "background": ("ctrl+b", "Send the running command to the background, from an empty prompt"),
    "page_up": ("pageup", "Scroll up"),
    "page_down": ("pagedown", "Scroll down"),
    "top": ("ctrl+home", "Go to the start"),
    "bottom": ("ctrl+end", "Go to the end, and follow new output"),
    "suspend": ("ctrl+z", "Suspend to the shell"),
    "help": ("question_mark", "This list, from an empty prompt"),
}
SHORT_NAMES = {"escape": "esc", "question_mark": "?", "pageup": "pgup", "pagedown": "pgdn"}
# The kitty protocol reports these on their own, and they would come between the two presses of a gesture.
MODIFIER = re.compile(r"(\w+\+)*((left|right)_(shift|control|alt|super|hyper|meta)|(caps|num)_lock|iso_level\d_shift)")


class _Legacy(Enum):
    """Textual drops the Alt from these, as tmux and older terminals send them."""

    ENTER = "alt+enter"
    BACKSPACE = "alt+backspace"


cast(dict[str, Any], ANSI_SEQUENCES_KEYS).update({"\x1b\r": (_Legacy.ENTER,), "\x1b\x7f": (_Legacy.BACKSPACE,)})


def bindings(*actions: str) -> list[Binding]:
    """They have priority, so that a key that the user chose wins over the editor's own use of it."""
    return [Binding(DEFAULTS[action][0], action, id=action, priority=True) for action in actions]


def full_name(key: str) -> str:
    """Textual's name for a key as people write it."""
    names = {short: name for name, short in SHORT_NAMES.items()}
    return names.get(key) or (key if len(key) > 1 else _character_to_key(key))


def typed_by(event: events.Key) -> str:
    """Not `isprintable`, which would drop the wide space and the joiners that input methods send."""
    character = event.character or ""
    types = character and not event.key.startswith("alt+") and unicodedata.category(character[0]) != "Cc"
    return character if types else (" " if event.key == "space" else "")


class Keymap:
    def __init__(self, chosen: Mapping[str, str] | None = None) -> None:
        chosen = chosen or {}
        self.unknown = sorted(chosen.keys() - DEFAULTS.keys())
        bound = [(action, keys) for action, (keys, _) in DEFAULTS.items() if action not in chosen]
        bound += [(action, keys) for action, keys in chosen.items() if action in DEFAULTS]  # last, so that they win
        names = ((key.strip(" ").lower(), action) for action, keys in bound for key in keys.split(","))
        self._actions = {by_place(full_name(key)): action for key, action in names if key}

    def action(self, key: str) -> str:
        return self._actions.get(key, "")

    def changes(self) -> dict[str, str]:
        """As Textual's keymap, in which an action that has lost all its keys must still name one."""
        now = {action: ",".join(key for key in self._actions if self._actions[key] == action) for action in DEFAULTS}
        return {action: keys or f"no_{action}" for action, keys in now.items() if keys != DEFAULTS[action][0]}

    def keys(self, action: str) -> list[str]:
        bound = (key for key, its_action in self._actions.items() if its_action == action and key.isprintable())
        return [SHORT_NAMES.get(key, key) for key in bound]

    def label(self, action: str) -> str:
        return next(iter(self.keys(action)), "(no key)")
