"""Notices a reply that has fallen into saying one thing over and over, while it streams."""

# How many characters at the end must all be repeats. The longer stretches find longer phrases. A file that a call
# writes may rightly hold a table of zeros, so calls get only the longest.
PROSE_STRETCHES = (2_000, 8_000, 32_000)
CALL_STRETCHES = PROSE_STRETCHES[-1:]
REPEATS = 8  # nobody means to say anything this often in a row
LOOK_EVERY = 500  # characters


class Tail:
    """The end of one block of a reply."""

    def __init__(self, stretches: tuple[int, ...]) -> None:
        self._stretches, self._text, self._new = stretches, "", ""

    def repeats_with(self, fragment: str) -> str:
        """Adds the fragment, and returns the piece that is being repeated, if one is."""
        self._new += fragment
        whole = len(self._new) - len(self._new) % LOOK_EVERY
        due, self._new = self._new[:whole], self._new[whole:]
        for at in range(0, whole, LOOK_EVERY):
            self._text = text = (self._text + due[at : at + LOOK_EVERY])[-self._stretches[-1] :]
            for size in self._stretches:
                if len(text) >= size and (piece := _repeated_piece(text[-size:])):
                    return piece
        return ""


def _repeated_piece(text: str) -> str:
    longest = len(text) // REPEATS
    length = text.find(text[:longest], 1, 2 * longest)
    return text[:length] if length > 0 and text[length:] == text[:-length] else ""
