"""HTML in which a plain string is always text, and only what `tag` has made is markup."""

import html

from agent.text import plain


class Markup(str):
    pass


def tag(name: str, *children: object, **attributes: object) -> Markup:
    """`class_` stands for `class`, and other underscores for dashes."""
    named = "".join(f' {key.rstrip("_").replace("_", "-")}="{_text(value)}"' for key, value in attributes.items())
    inner = "".join(child if isinstance(child, Markup) else _text(child) for child in children)
    return Markup(f"<{name}{named}>{inner}</{name}>")


def _text(value: object) -> str:
    return f"{value:.1f}" if isinstance(value, float) else html.escape(plain(str(value)))
