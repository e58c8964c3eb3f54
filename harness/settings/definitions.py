"""Agents, commands and skills as people keep them: Markdown files with front matter, in the usual folders."""

import os
import re
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Literal, NamedTuple

from agent.text import one_line
from harness.paths import PROJECT_FOLDER, config_dir, real
from harness.project import Checkout
from tools.encoding import decode_text, is_binary

Kind = Literal["agents", "commands", "skills"]

LARGEST_BYTES = 256_000  # several times the longest published skill
DESCRIPTION_CHARACTERS = 1_024  # the limit in the Agent Skills format
DEEPEST = 3  # folders; it also ends a loop of links
FRONT_MATTER = re.compile(r"\s*---[ \t]*\n(.*?)^(?:---|\.\.\.)[ \t]*$", re.DOTALL | re.MULTILINE)
FIELD = re.compile(r"^([\w-]+)[ \t]*:(.*?)(?=^[\w-]+[ \t]*:|\Z)", re.DOTALL | re.MULTILINE)
PROSE = ("name", "description", "argument-hint")  # YAML would cut these at a # and read [brackets] as a list


class Definition(NamedTuple):
    name: str  # in lower case, and fit to be a slash command
    description: str  # one line
    fields: dict[str, object]  # the front matter, with keys in lower case
    body: str
    path: Path


def find_definitions(checkout: Checkout, kind: Kind, warn: Callable[[str], None]) -> dict[str, Definition]:
    """By name. The repository's win over the user's. A file that cannot be used is named to `warn` and left out."""
    found = {}
    for folder, boundary in _folders(checkout).items():
        for path in _files(folder / kind, kind, boundary, warn):
            try:
                definition = _load(path, folder / kind, kind)
                found[definition.name] = definition
            except (OSError, ValueError) as error:
                warn(f"Skipped {path}: {getattr(error, 'strerror', None) or error}.")
    return dict(sorted(found.items()))


def user_folders() -> tuple[Path, ...]:
    return (config_dir(), Path.home() / ".claude")


def _folders(checkout: Checkout) -> dict[Path, Path | None]:
    """Each folder, with the boundary that its links must stay inside."""
    top, root = real(checkout.top), checkout.root
    own = user_folders()
    shared = (base / name for base in (top, root) for name in (".claude", ".agents", PROJECT_FOLDER))
    return {**dict.fromkeys(own), **{folder: top for folder in shared if folder not in own}}


def _files(
    folder: Path, kind: Kind, boundary: Path | None, warn: Callable[[str], None], depth: int = 0
) -> Iterator[Path]:
    try:
        paths = sorted(path for path in folder.iterdir() if not path.name.startswith("."))
    except OSError:
        return
    if kind == "skills" and depth:  # the other files of a skill are its own business
        paths = [path for path in paths if path.name.lower() == "skill.md"] or paths
    for path in paths:
        wanted = path.name.lower() == "skill.md" if kind == "skills" else path.suffix.lower() == ".md"
        if not wanted and not os.path.isdir(path):
            continue
        target = real(path)
        if boundary and not target.is_relative_to(boundary):
            warn(f"Skipped {path}: it is a link to outside the repository.")
        elif boundary and wanted and target.suffix.lower() != ".md":  # such as .env, which would reach the prompt
            warn(f"Skipped {path}: it is a link to a file that is not Markdown.")
        elif os.path.isfile(path):
            yield path
        elif depth < DEEPEST:
            yield from _files(path, kind, boundary, warn, depth + 1)


def _load(path: Path, folder: Path, kind: Kind) -> Definition:
    with path.open("rb") as file:
        data = file.read(LARGEST_BYTES + 1)
    if len(data) > LARGEST_BYTES:
        raise ValueError(f"it is over {LARGEST_BYTES:,} bytes")
    if is_binary(data):
        raise ValueError("it is not text")
    text = decode_text(data)
    front = FRONT_MATTER.match(text)
    fields = {key.lower(): _value(key.lower(), raw) for key, raw in FIELD.findall(front[1] if front else "")}
    body = text[front.end() if front else 0 :].strip()
    if kind == "commands":
        given = ":".join(path.relative_to(folder).with_suffix("").parts)
    else:
        given = str(fields.get("name") or (path.parent.name if kind == "skills" else path.stem))
    name = re.sub(r"[^\w:]+", "-", given.lower()).strip("-")[:64]
    if not name:
        raise ValueError("its name has no letter or digit")
    description = str(fields.get("description") or body.partition("\n")[0].lstrip("# "))
    return Definition(name, one_line(description, DESCRIPTION_CHARACTERS), fields, body, path)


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
