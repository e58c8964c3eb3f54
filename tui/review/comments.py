"""The user's comments on lines, as one message to the model."""

from collections.abc import Mapping

from tui.review.comparison import CommentPlace

QUOTED_CHARACTERS = 200  # enough to find the line again


def review_message(comments: Mapping[CommentPlace, str]) -> str:
    parts = ["I reviewed the changes. Please address these comments."]
    for place, comment in sorted(comments.items()):
        where = f"{place.path}, removed line {place.number}" if place.sign == "-" else f"{place.path}:{place.number}"
        quote = f"> {place.text.strip()[:QUOTED_CHARACTERS]}\n" if place.text.strip() else ""
        parts.append(f"{where}\n{quote}{comment}")
    return "\n\n".join(parts)
