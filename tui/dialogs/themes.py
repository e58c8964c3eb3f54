"""/theme: each theme is shown as the cursor reaches it."""

from harness.assembly.setup import save_user_setting
from harness.errors import UserError
from tui.dialogs.picker import Picker
from tui.theme import Theme, theme_files
from tui.view import View


async def choose_theme(view: View, name: str) -> None:
    if chosen := Theme(name) if name else await _pick(view):
        view.use_theme(chosen)
        save_user_setting("theme", chosen.name)
        view.flash(f"The theme is now {chosen.name}.")


async def _pick(view: View) -> Theme | None:
    before, themes = view.colours, []
    for name in theme_files():
        try:
            themes.append(Theme(name))
        except UserError as error:
            view.flash(str(error), "warn")
    at = next((at for at, theme in enumerate(themes) if theme.name == before.name), 0)
    try:
        return await Picker(
            "Theme", themes, lambda theme: (theme.name, theme.about), at=at, preview=view.use_theme
        ).show()
    finally:
        view.use_theme(before)
