"""What the user chooses in a session: a last layer over the frozen settings, kept in the session's log."""

import functools
import os
from collections.abc import Callable

from agent.figures import show_dollars
from agent.messages import Json
from harness.log.history import History
from harness.log.journal import Journal
from harness.log.records import CHOICES
from harness.settings.load import merged, overlaid
from harness.settings.schema import Settings

# As flags too, these hold until the user changes them.
LASTING = ("mode", "max_cost", "cache", "add_dirs", "until", "ladder")
MODEL_KEYS = ("model", "tier", "tiers")  # together they are one choice


class Choices:
    def __init__(self, journal: Journal, launched: Settings) -> None:
        """`launched` already holds what `restorable` gave."""
        self.launched = self._settings = launched
        self._journal = journal
        self._records = journal.history.records[CHOICES.name]
        self._applied = len(self._records)

    @property
    def settings(self) -> Settings:
        """Those in force now."""
        for record in self._records[self._applied :]:
            self._settings, self._applied = overlaid(self._settings, CHOICES.read(record)), self._applied + 1
        return self._settings

    def choose(self, **changes: object) -> None:
        self._journal.record(CHOICES, changes)


def chosen_in(history: History) -> Json:
    return functools.reduce(merged, history.all(CHOICES).values(), {})


def restorable(history: History, flags: Json, warn: Callable[[str], None]) -> Json:
    """The logged choices that hold again on a resume. A flag wins, and `unrestricted` has to be asked for anew."""
    overridden = {*flags, *(MODEL_KEYS if flags.keys() & MODEL_KEYS else ())}
    chosen = {key: value for key, value in chosen_in(history).items() if key not in overridden}
    if chosen.get("mode") == "unrestricted":
        del chosen["mode"]
    for folder in [folder for folder in chosen.get("add_dirs", ()) if not os.path.isdir(folder)]:
        warn(f"{folder}, which was added to this session, is no longer a folder.")
        chosen["add_dirs"].remove(folder)
    return chosen


def differences(usual: Settings, restored: Settings) -> list[str]:
    """In words, for telling the user what a resume has brought back."""

    def phrases(settings: Settings) -> list[str]:
        cap, cache = settings.max_cost, settings.cache
        return [
            f"mode {settings.mode or 'auto'}",
            "no cap" if cap is None else f"a cap of {show_dollars(cap)}",
            f"cache lifetime {cache.lifetime}",
            f"cache refreshes {'on' if cache.refresh else 'off'}",
            *([f"work until `{settings.until}` passes"] if settings.until else []),
            *(f"the added folder {folder}" for folder in settings.add_dirs),
        ]

    return [phrase for phrase in phrases(restored) if phrase not in phrases(usual)]
