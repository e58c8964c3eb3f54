"""Names each key by its place on the keyboard, so that bindings work on a layout with other letters."""

import re
from collections.abc import Iterator

from textual import events
from textual._xterm_parser import XTermParser
from textual.drivers import linux_driver
from textual.keys import Keys, _character_to_key

# For terminals that do not say which key it was: the letter rows of the usual layouts, with - where there is none.
_ROWS = "qwertyuiop[]asdfghjkl;'zxcvbnm,."
_LAYOUTS = (
    "йцукенгшщзхъфывапролджэячсмитьбю",
    "--------ў--ї-і--------є---------",
    "-ςερτυθιοπ--ασδφγηξκλ--ζχψωβνμ--",
    "--קראטוןםפ--שדגכעיחלךף-זסבהנמצתץ",
    "ضصثقفغعهخحجدشسيبلاتنمكطئءؤر-ىةوز",
)
_PLACES = {own: place for layout in _LAYOUTS for own, place in zip(layout, _ROWS, strict=True) if own != "-"}
# The kitty protocol's code of a key, with that of its shifted form and that of the same key on a US keyboard.
_ALTERNATES = re.compile(r"(\x1b\[\d+):\d*(?::(\d{1,6}))?")
_parse = XTermParser._sequence_to_key_events


def by_place(key: str, place: str = "") -> str:
    """Latin letters and signs keep their names wherever they lie, as on Dvorak. No letter becomes a digit, which
    would answer a question."""
    modifiers, plus, name = key.rpartition("+")
    if len(name) > 1 or name.isascii() or not (place := place or _PLACES.get(name.lower(), "")) or place.isdigit():
        return key
    return modifiers + plus + _character_to_key(place.upper() if name.isupper() else place)


def _keys_by_place(parser: XTermParser, sequence: str, alt: bool = False) -> Iterator[events.Key]:
    place = ""
    if alternates := _ALTERNATES.match(sequence):  # Textual's parser fails on them
        sequence, place = alternates[1] + sequence[alternates.end() :], chr(int(alternates[2] or 0)).strip("\0")
    try:
        parsed = list(_parse(parser, sequence, alt))
    except (ValueError, OverflowError):  # a damaged sequence, which would end the thread that reads the keyboard
        parsed = [events.Key(Keys.Ignore, sequence)]
    for event in parsed:
        yield events.Key(by_place(event.key, place), event.character)


setattr(XTermParser, "_sequence_to_key_events", _keys_by_place)  # noqa: B010
vars(linux_driver)["KITTY_DISAMBIGUATE_ESCAPE_CODES"] |= linux_driver.KITTY_REPORT_ALTERNATE_KEYS
