"""Claude Code and pi write a tree, since a user can go back and try again. The conversation is one path through it."""

from array import array


class Tree:
    """It holds a few numbers for each line, and no text."""

    def __init__(self) -> None:
        self._nodes: dict[int, int] = {}  # by the hash of each id
        self._lines, self._parents, self._follows = array("q"), array("q"), bytearray()

    def add(self, line: int, id: object, parent: object, *, follows: bool = False) -> None:
        """A line that `follows` stands whenever its parent does, as each result of calls made side by side."""
        if hash(id) in self._nodes:
            return
        node = len(self._lines)
        # A parent that damage has taken was most likely the line before.
        self._parents.append(-1 if parent is None else self._nodes.get(hash(parent), node - 1))
        self._nodes[hash(id)] = node
        self._lines.append(line)
        self._follows.append(follows)

    def standing(self) -> set[int]:
        """The lines from the root to the latest one. No line can be added afterwards."""
        self._nodes.clear()
        kept = bytearray(len(self._lines))
        node = len(kept) - 1
        while node >= 0:
            kept[node], node = True, self._parents[node]
        for node, parent in enumerate(self._parents):
            kept[node] |= parent >= 0 and kept[parent] and self._follows[node]
        return {line for line, stands in zip(self._lines, kept, strict=True) if stands}
