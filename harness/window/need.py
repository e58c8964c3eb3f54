"""How much the work ahead needs each part of a file. Pure: it goes by the log and by the file's present lines.

Earlier reads and edits are found again by their content, so lines that have moved since still count.
"""

import functools
import math
import os
import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from itertools import pairwise
from typing import NamedTuple

from harness.log.entries import Item
from harness.log.history import History
from harness.log.tokens import text_tokens
from harness.window.names import identifiers
from harness.window.rereads import view_lines
from tools.outline import Definition, definitions

# What each sign adds to a part's need. In real sessions these ranked the parts that were edited next as well as a
# fitted model did; `python -m bench.sessions` shows what a change does.
NAMED = 2.0  # one of its line numbers is in a cue; or its definition's name, shared among all of that name
HINTED = 0.8  # the same, for a name that is a plain word, such as `confirm`
MENTIONED = 1.0  # shared among the parts that hold one of a cue's identifiers
EDITED = 1.5
READ = 1.0  # by a read of up to NARROW_LINES; a wider one says less about each part
FILE_HEAD = 0.5  # the imports of a file that is being edited
FILE_END = 0.4  # where new code goes
BESIDE = 0.4  # of a part's need goes to the rest of its definition, and half of that to the parts next to it
FILE_NAMED = 2.0  # multiplies the need of each part of a file that a cue names
SKILL = 40.0  # its instructions hold for all the work that follows, so it comes first, and stays until it is forgotten
NARROW_LINES = 60
HALF_LIFE_STEPS = 30  # of a read or an edit, and of the interest in its file
FORGOTTEN_STEPS = 200
FILES_LOOKED_AT = 32  # those that are named, and then the most recently used
USUAL_TOKENS = 300  # of a part. A smaller one is cheaper to carry, and so is worth keeping for less need

PART_LINES = 60  # a longer definition is chosen in parts
WHOLE_LINES = 240  # a longer one is a class or a module, whose name says little about any one part
TELLING_CHARACTERS = 8  # shorter lines, such as `}`, do not tell where they are from
PLAIN_LETTERS = 5  # a shorter word, such as `get`, is mostly just a word
_QUOTED = re.compile(r"`([^`\n]+)`|(\w+)\(")


class Cue(NamedTuple):
    """A text that says what comes next, such as the user's new message."""

    text: str
    weight: float = 1.0


class Part(NamedTuple):
    need: float  # for its size
    path: str
    first: int
    last: int
    tokens: int
    vague: bool  # only a wide read speaks for it, and no more than for the rest of that read


class Use(NamedTuple):
    item: Item
    weight: float  # 1 for the latest step, and less with age


def recent_uses(history: History) -> list[Use]:
    """The newest first."""
    uses, steps = [], 0
    for entry in reversed(history.branch.entries):
        if isinstance(entry, Item):
            uses.append(Use(entry, 0.5 ** (steps / HALF_LIFE_STEPS)))
            if (steps := steps + (entry.source == "reply")) > FORGOTTEN_STEPS:
                break
    return uses


def is_named(path: str, text: str) -> bool:
    name = os.path.basename(path)
    return name in text and bool(re.search(rf"(?<![\w-]){re.escape(name)}(?![\w-])", text))


def is_skill(path: str) -> bool:
    return os.path.basename(path).lower() == "skill.md"


def needed_parts(history: History, files: dict[str, list[str]], uses: Sequence[Use], cues: Sequence[Cue]) -> list[Part]:
    """The most needed first."""
    scored = {path: _File(path, lines) for path, lines in files.items()}
    known: dict[int, list[str]] = {}
    for item, weight in uses:
        if item.view and item.view.path in scored and item.view.relies_on <= history.originals.keys():
            scored[item.view.path].read(view_lines(history, item, known), weight)
        for change in item.changes:
            if change.path in scored and item.diff:
                scored[change.path].edited(item.diff, weight)
    for cue in cues:
        _mentioned(list(scored.values()), cue)
        _named(list(scored.values()), cue)
        for file in scored.values():
            file.cited(cue)
    parts = [part for file in scored.values() for part in file.parts(cues)]
    return sorted(parts, key=lambda part: -part.need)


def _mentioned(files: list["_File"], cue: Cue) -> None:
    holders = defaultdict(list)
    wanted = identifiers(cue.text)
    for file in files if wanted else ():
        for at, names in enumerate(file.layout.identifiers):
            for name in wanted.intersection(names.split()):
                holders[name].append((file, at))
    for places in holders.values():
        for file, at in places:
            file.need[at] += MENTIONED * cue.weight / len(places)


def _named(files: list["_File"], cue: Cue) -> None:
    """A plain word is surely a name only in backticks or before a bracket. Its class tells one method from others."""
    sure = identifiers(cue.text)
    sure.update(word for match in _QUOTED.finditer(cue.text) for word in re.findall(r"\w+", match[0]))
    holders, words = defaultdict(list), set(re.findall(r"\w+", cue.text))
    for file in files:
        for definition in file.layout.definitions:
            name = definition.name.rpartition(".")[2]
            if name in sure or (name in words and len(name) >= PLAIN_LETTERS):
                holders[name].append((file, definition))
    for name, places in holders.items():
        places = [place for place in places if words.issuperset(place[1].name.split("."))] or places
        for file, definition in places:
            for at in file.layout.parts_of(definition):
                file.need[at] += (NAMED if name in sure else HINTED) * cue.weight / len(places)


class _Layout:
    """A file's parts, and what tells them apart."""

    def __init__(self, path: str, text: str) -> None:
        lines = text.split("\n")
        self.definitions = definitions(path, lines)
        self.ranges = list(_ranges(self.definitions, len(lines)))
        self.part_at = [at for at, (first, last) in enumerate(self.ranges) for _ in range(first, last + 1)]
        stripped = [line.strip() for line in lines]
        counts = Counter(stripped)
        self._part_of = {
            hash(line): part  # the lines themselves would take three times the memory
            for line, part in zip(stripped, self.part_at, strict=True)
            if counts[line] == 1 and len(line) >= TELLING_CHARACTERS
        }
        self.telling_lines = Counter(self._part_of.values())
        texts = ["\n".join(lines[first - 1 : last]) for first, last in self.ranges]
        self.identifiers, self.tokens = [" ".join(identifiers(text)) for text in texts], list(map(text_tokens, texts))

    def parts_of(self, definition: Definition) -> set[int]:
        _, first, last = definition
        return set(self.part_at[first - 1 : last if last - first < WHOLE_LINES else first])

    def found(self, lines: Iterable[str]) -> Counter[int]:
        """How many of the lines each part holds."""
        return Counter(map(self._part_of.__getitem__, self._part_of.keys() & map(hash, map(str.strip, lines))))


_layout_of = functools.lru_cache(maxsize=FILES_LOOKED_AT)(_Layout)


class _File:
    """The need of each of its parts."""

    def __init__(self, path: str, lines: Sequence[str]) -> None:
        self._path, self.layout = path, _layout_of(path, "\n".join(lines))
        self.need, self._read, self._edited = ([0.0] * len(self.layout.ranges) for _ in range(3))
        self._read_closely: set[int] = set()
        self._interest = 0.0  # the weight of its latest use

    def read(self, lines: list[str], weight: float) -> None:
        self._interest = max(self._interest, weight)
        weight *= READ * min(1, NARROW_LINES / max(1, len(lines))) ** 0.5
        for at, count in self.layout.found(lines).items():
            self._read[at] = max(self._read[at], weight * count / self.layout.telling_lines[at])
            if len(lines) <= WHOLE_LINES:
                self._read_closely.add(at)

    def edited(self, diff: str, weight: float) -> None:
        self._interest = max(self._interest, weight)
        for at in self.layout.found([line[1:] for line in diff.split("\n") if line.startswith(("+", " "))]):
            self._edited[at] = max(self._edited[at], weight * EDITED)

    def cited(self, cue: Cue) -> None:
        places = set[int]()
        cited = re.escape(os.path.basename(self._path)) + r'(?::|", line |,? lines? |#L)(\d{1,7})'
        for number in map(int, re.findall(cited, cue.text)):
            places.update(self.layout.part_at[max(0, number - 1) : number])
        for at in places:
            self.need[at] += NAMED * cue.weight

    def parts(self, cues: Sequence[Cue]) -> Iterator[Part]:
        layout, named = self.layout, max((cue.weight for cue in cues if is_named(self._path, cue.text)), default=0)
        interest = max(self._interest, named := min(1, named))
        used = [read + edited for read, edited in zip(self._read, self._edited, strict=True)]
        own = [need + use * interest for need, use in zip(self.need, used, strict=True)]
        beside = [BESIDE / 2 * max(own[max(0, at - 1) : at + 2]) for at in range(len(own))]
        for _, first, last in layout.definitions:
            if last - first < WHOLE_LINES and (inside := set(layout.part_at[first - 1 : last])):
                most = BESIDE * max(own[at] for at in inside)
                for at in inside:
                    beside[at] = max(beside[at], most)
        singled_out = self._read_closely | {at for at in range(len(own)) if self.need[at] or self._edited[at]}
        own[0] += FILE_HEAD * max(self._edited) / EDITED * interest
        own[-1] += FILE_END * interest * bool(used[-1])
        singled_out |= {at + step for at in singled_out for step in (-1, 1)} | ({0} if any(self._edited) else set())
        needs = [(mine + shared) * (1 + (FILE_NAMED - 1) * named) for mine, shared in zip(own, beside, strict=True)]
        vague = {at for at in range(len(own)) if self._read[at] and (at not in singled_out or is_skill(self._path))}
        together = SKILL * interest if is_skill(self._path) else sum(needs[at] for at in vague) / max(1, len(vague))
        for at, ((first, last), tokens) in enumerate(zip(layout.ranges, layout.tokens, strict=True)):
            size = math.sqrt(max(tokens, USUAL_TOKENS / 3) / USUAL_TOKENS)
            yield Part(together if at in vague else needs[at] / size, self._path, first, last, tokens, at in vague)


def _ranges(found: list[Definition], total: int) -> Iterator[tuple[int, int]]:
    """Cuts a file between its definitions, and inside only those that are too long to be one part."""
    starts, covered = {1, total + 1}, 0
    for _, first, last in found:
        if first > covered:
            starts.add(first)
            covered = last if last - first < PART_LINES else covered
    edges = sorted(start for start in starts if start <= total + 1)
    for first, end in pairwise(edges):
        pieces = math.ceil((end - first) / (PART_LINES + 2))  # blank lines after a definition do not split it
        cuts = [first + (end - first) * piece // pieces for piece in range(pieces + 1)]
        yield from ((start, stop - 1) for start, stop in pairwise(cuts))
