"""Agents, commands and skills as people keep them: Markdown files with front matter, in the usual folders."""

import os
import re
from collections import UserDict
from collections.abc import Collection, Iterator
from pathlib import Path
from typing import Any, Literal, NamedTuple

from agent.text import one_line
from harness.paths import PROJECT_FOLDER, config_dir, real, within
from harness.project import Checkout
from harness.settings.claude import CLAUDE_FOLDER, claude_home
from harness.settings.findings import Findings
from harness.settings.managed import managed_folder
from harness.settings.schema import HOOK_EVENTS
from tools.encoding import decode_text, is_binary

Kind = Literal["agents", "commands", "skills"]

SHARED_FOLDER = ".agents"  # several agents read it
PROJECT_FOLDERS = (CLAUDE_FOLDER, SHARED_FOLDER, PROJECT_FOLDER)
LARGEST_BYTES = 256_000  # several times the longest published skill
DESCRIPTION_CHARACTERS = 1_024  # the limit in the Agent Skills format
DEEPEST = 5  # folders; it also ends a loop of links
FRONT_MATTER = re.compile(r"\s*---[ \t]*\n(.*?)^(?:---|\.\.\.)[ \t]*$", re.DOTALL | re.MULTILINE)
FIELD = re.compile(r"^([\w-]+)[ \t]*:(.*?)(?=^[\w-]+[ \t]*:|\Z)", re.DOTALL | re.MULTILINE)
PROSE = ("name", "description", "argumenthint")  # YAML would cut these at a # and read [brackets] as a list
SPEAKERS = ("context", "user", "assistant")  # of the examples in a description, which are often not indented


class FrontMatter(UserDict[str, Any]):
    """Keys are in lower case, without - and _. A value is parsed when it is asked for, and most never are."""

    def __getitem__(self, key: str) -> object:
        return _value(key, self.data[key])


class Definition(NamedTuple):
    name: str  # in lower case, and fit to be a slash command
    description: str  # one line
    fields: FrontMatter
    body: str
    path: Path
    spellings: dict[str, str]  # each key as it was written

    @property
    def from_claude(self) -> bool:
        owners = [part for part in self.path.parts if part in PROJECT_FOLDERS]
        return owners[-1:] == [CLAUDE_FOLDER] or self.path.is_relative_to(claude_home())

    @property
    def guards_calls(self) -> bool:
        """It has hooks of its own that could refuse a call."""
        return HOOK_EVENTS["before_tool"] in str(self.fields.get("hooks"))

    def other_keys(self, obeyed: Collection[str]) -> list[str]:
        return [spelling for key, spelling in self.spellings.items() if key not in (*obeyed, "name", "description")]


def find_definitions(checkout: Checkout, kind: Kind, findings: Findings) -> dict[str, Definition]:
    """By name. The repository's win over the user's."""
    found: dict[str, Definition] = {}
    for folder, boundary in _folders(checkout, kind).items():
        for path in markdown_files(folder, boundary, findings, skills=kind == "skills"):
            try:
                definition = _load(path, folder, kind)
            except (OSError, ValueError) as error:
                findings.warn(path, f"skipped, since {getattr(error, 'strerror', None) or error}")
                continue
            if (other := found.get(definition.name)) and real(other.path) != real(path):
                findings.leave(other.path, "the whole file (another file of that name wins)")
            found[definition.name] = definition
    return dict(sorted(found.items()))


def user_folders() -> tuple[Path, ...]:
    return (Path.home() / SHARED_FOLDER, config_dir(), claude_home(), managed_folder())


def boundary_of(checkout: Checkout) -> tuple[Path, ...]:
    """What a repository's links and imports must stay inside."""
    return (checkout.top, checkout.project.root)


def markdown_files(
    folder: Path, boundary: tuple[Path, ...], findings: Findings, *, skills: bool = False, depth: int = 0
) -> Iterator[Path]:
    """An empty `boundary` lets links lead anywhere."""
    try:
        paths = sorted(path for path in folder.iterdir() if not path.name.startswith("."))
    except OSError:
        return
    if skills and depth:  # the other files of a skill are its own business
        paths = [path for path in paths if path.name.lower() == "skill.md"] or paths
    for path in paths:
        wanted = path.name.lower() == "skill.md" if skills else path.suffix.lower() == ".md"
        target = real(path)
        if not wanted and not os.path.isdir(path):
            if path.suffix.lower() in (".md", ".mdc", ".toml") and path.stem.lower() != "readme":
                findings.leave(path, f"the whole file (it is not named {'SKILL' if skills else '*'}.md)")
        elif boundary and not within(target, *boundary):
            findings.warn(path, "skipped, since it is a link to outside the repository")
        elif boundary and wanted and target.suffix.lower() not in (".md", ".mdc"):  # .env would reach the prompt
            findings.warn(path, "skipped, since it is a link to a file that is not Markdown")
        elif os.path.isfile(path):
            yield path
        elif depth < DEEPEST and os.path.isdir(path):
            yield from markdown_files(path, boundary, findings, skills=skills, depth=depth + 1)
        else:
            findings.warn(path, "skipped, since it lies too deep or is a link to nothing")


def split_front_matter(text: str) -> tuple[FrontMatter, dict[str, str], str]:
    """The fields, each key's spelling, and the body."""
    front, raw, spellings, last = FRONT_MATTER.match(text), dict[str, str](), {}, ""
    for spelling, value in FIELD.findall(front[1] if front else ""):
        key = re.sub(r"[-_]", "", spelling.lower())
        if last == "description" and key in SPEAKERS and "<example>" in raw[last]:
            raw[last] += f"{spelling}:{value}"
        else:
            raw[key], spellings[key], last = value, spelling, key
    return FrontMatter(raw), spellings, text[front.end() if front else 0 :].strip()


def _folders(checkout: Checkout, kind: Kind) -> dict[Path, tuple[Path, ...]]:
    """Each folder, with the boundary that its links must stay inside."""
    own = [folder / kind for folder in user_folders()]
    shared = (checkout.locate(base / name / kind) for base in checkout.folders for name in PROJECT_FOLDERS)
    return dict.fromkeys(own, ()) | {folder: boundary_of(checkout) for folder in shared if folder not in own}


def _load(path: Path, folder: Path, kind: Kind) -> Definition:
    with path.open("rb") as file:
        data = file.read(LARGEST_BYTES + 1)
    if len(data) > LARGEST_BYTES:
        raise ValueError(f"it is over {LARGEST_BYTES:,} bytes")
    if is_binary(data):
        raise ValueError("it is not text")
    fields, spellings, body = split_front_matter(decode_text(data))
    if kind == "commands":
        given = ":".join(path.relative_to(folder).with_suffix("").parts)
    else:
        given = str(fields.get("name") or (path.parent.name if kind == "skills" else path.stem))
    name = re.sub(r"[^\w:]+", "-", given.lower()).strip("-")[:64]
    if not name:
        raise ValueError("its name has no letter or digit")
    description = str(fields.get("description") or body.partition("\n")[0].lstrip("# "))
    return Definition(name, one_line(description, DESCRIPTION_CHARACTERS), fields, body, path, spellings)


def _value(key: str, raw: str) -> object:
    """Each field is read alone, and as plain text if it is not YAML, so that one slip does not lose the file."""
    literal = " ".join(line.strip() for line in raw.splitlines() if not line.startswith("#")).strip()
    if key in PROSE and not literal.startswith(("'", '"', "|", ">")):
        return literal
    import yaml

    try:
        value = yaml.safe_load(f"value: {raw}")["value"]
    except (yaml.YAMLError, ValueError, RecursionError):
        return literal
    return literal if key in PROSE and not isinstance(value, str) else value
