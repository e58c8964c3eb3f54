"""The mask that the model sees in place of a secret, and edits that quote one."""

import bisect
import re
from collections.abc import Sequence
from typing import NamedTuple

from agent.tool import ToolError

KEY_MASK = "[provider key removed]"
MASK_STARTS = ("[secret masked: ", KEY_MASK)
MASK = re.compile(rf"\[secret masked: [\w .-]{{1,100}}\]|{re.escape(KEY_MASK)}")


class Masked(NamedTuple):
    start: int  # of the secret in the real text
    end: int
    mask: str


def mask_for(label: str) -> str:
    return f"[secret masked: {label}]" if label else KEY_MASK


class MaskedText:
    """A text as the model sees it, and the way back to the real one."""

    def __init__(self, real: str, secrets: Sequence[Masked]) -> None:
        self._real, self._secrets = real, secrets
        pieces, self._starts, done, length = [], list[int](), 0, 0
        for start, end, mask in secrets:
            pieces += [real[done:start], mask]
            self._starts.append(length := length + start - done)
            done, length = end, length + len(mask)
        self.shown = "".join([*pieces, real[done:]])

    def real_edit(self, start: int, old: str, new: str) -> tuple[int, str, str]:
        """For an edit of the shown text: where it starts in the real one, and its old and new with the real values."""
        first, last = self._real_position(start), self._real_position(start + len(old))
        quoted = [secret for secret in self._secrets if first <= secret.start < last]
        for mask in {secret.mask for secret in quoted}:
            values = [self._real[secret.start : secret.end] for secret in quoted if secret.mask == mask]
            head, *rest = new.split(mask)
            if rest and len(rest) != len(values) and len(set(values)) > 1:
                raise ToolError(f"old has {mask} for different values. Keep them all, in order, or edit one at a time.")
            new = head + "".join(values[at % len(values)] + text for at, text in enumerate(rest))
        return first, self._real[first:last], new

    def _real_position(self, position: int) -> int:
        if (before := bisect.bisect_left(self._starts, position) - 1) < 0:
            return position
        secret = self._secrets[before]
        if (beyond := position - self._starts[before] - len(secret.mask)) < 0:
            raise ToolError(f"old holds only a part of {secret.mask}. Quote all of it, or none.")
        return secret.end + beyond
