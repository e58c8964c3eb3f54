"""Themes: TOML files that give each role a style. A user's file hides a built-in one of the same name."""

import contextlib
import os
import tomllib
from pathlib import Path
from typing import Any

from rich.color import ANSI_COLOR_NAMES, Color, blend_rgb
from rich.errors import StyleSyntaxError
from rich.style import Style

import themes
from harness.errors import UserError
from harness.paths import config_dir

DEFAULT = "dark"
COLOURLESS = "mono"
ATTRIBUTES = ("bold", "italic", "underline", "strike", "reverse")
WORD_TINT = 0.27  # plain to see, and the text on it stays readable
PALER = 0.35  # told apart from the full colour, and still readable as text
BUILT_IN = Path(themes.__file__).parent


class Theme:
    def __init__(self, name: str = DEFAULT) -> None:
        self.name = name
        files = theme_files()
        if name not in files:
            raise UserError(f"There is no theme {name!r}. The themes are: {', '.join(files)}.")
        own = _read(files[name])
        base = _read(BUILT_IN / f"{own.pop('extends', DEFAULT)}.toml")
        self.about = str(own.pop("about", ""))
        self.patterns = bool(own.pop("patterns", base.get("patterns")))  # each source has a shape as well as a colour
        roles = {role: style for role, style in base.items() if role not in ("about", "patterns")}
        if unknown := own.keys() - roles.keys():
            raise UserError(f"{files[name]}: `{min(unknown)}` is not a role. The roles are: {', '.join(roles)}.")
        try:
            self._roles = {role: Style.parse(str(style)) for role, style in (roles | own).items()}
        except StyleSyntaxError as error:
            raise UserError(f"{files[name]}: {error}.") from error
        self._roles |= {attribute: Style.parse(attribute) for attribute in ATTRIBUTES}
        self._roles |= {"added-word": self._stronger("added", "good"), "removed-word": self._stronger("removed", "bad")}
        self._roles["folded"] = self._paler("summary")
        self._styles: dict[str, Style] = {}

    def style(self, roles: str) -> Style:
        if (style := self._styles.get(roles)) is None:
            style = self._styles[roles] = self._roles["base"] + self.over_base(roles)
        return style

    def over_base(self, roles: str) -> Style:
        """What the roles add to the text's plain colours. Tags, which begin with `@`, add nothing."""
        return sum((self._roles[role] for role in roles.split() if role[0] != "@"), Style.null())

    def _stronger(self, ground: str, ink: str) -> Style:
        """For the words that changed in a line. It is worked out, so that every theme file has it."""
        plain, vivid = self._roles[ground].bgcolor, self._roles[ink].color
        if not (plain and plain.triplet and vivid and vivid.triplet):
            return Style(reverse=True)
        mixed = Color.from_triplet(blend_rgb(plain.triplet, vivid.triplet, WORD_TINT))
        return Style(color=self._roles["base"].color, bgcolor=mixed, bold=True)

    def _paler(self, role: str) -> Style:
        """Worked out too."""
        ink, ground = self._roles[role].color, self._roles["base"].bgcolor
        if not (ink and ink.triplet and ground and ground.triplet):
            return self._roles[role]
        return Style(color=Color.from_triplet(blend_rgb(ink.triplet, ground.triplet, PALER)))

    def css_variables(self) -> dict[str, str]:
        """The roles that Textual's own widgets are styled with."""
        return {
            "foreground": _css(self.style("").color),
            "background": _css(self.style("").bgcolor),
            "surface": _css(self.style("surface").bgcolor),
            "accent": _css(self.style("accent").color),
            "muted": _css(self.style("muted").color),
            "muted-style": "dim" if self.style("muted").dim else "none",
            "faint": _css(self._roles["faint"].color or Color.parse("bright_black")),
        }


def _css(colour: Color | None) -> str:
    """The terminal's own colours stay its own."""
    if colour is None or colour.is_default:
        return "ansi_default"
    if colour.is_system_defined:
        return next(f"ansi_{name}" for name, number in ANSI_COLOR_NAMES.items() if number == colour.number)
    return colour.get_truecolor().hex


def theme_files() -> dict[str, Path]:
    folders = (BUILT_IN, config_dir() / "themes")
    return {path.stem: path for folder in folders for path in sorted(folder.glob("*.toml"))}


def chosen_theme(name: str) -> Theme:
    return Theme(COLOURLESS if os.environ.get("NO_COLOR") else name)


def early_settings() -> dict[str, Any]:
    """Enough for the first paint, which comes before the settings proper are loaded and their faults reported."""
    with contextlib.suppress(UserError):
        return _read(config_dir() / "settings.toml")
    return {}


def _read(path: Path) -> dict[str, Any]:
    try:
        data = path.read_bytes()
        if not data.isascii() or b"\0" in data:
            from tools.encoding import decode_text  # slow to import, and most files have no need of it

            return tomllib.loads(decode_text(data))
        return tomllib.loads(data.decode())
    except (OSError, ValueError) as error:
        raise UserError(f"Cannot read {path}: {error}.") from error
