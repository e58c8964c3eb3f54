"""A repository's settings, hooks and MCP servers do nothing until the user has trusted exactly these bytes."""

import hashlib
import os

from harness.errors import UserError
from harness.events import Option, Question
from harness.paths import PROJECT_FOLDER, write_private
from harness.project import Project
from tools.encoding import decode_text

PROJECT_SETTINGS = f"{PROJECT_FOLDER}/settings.toml"
PROJECT_MCP = ".mcp.json"
HOOK_SCRIPTS = f"{PROJECT_FOLDER}/hooks"
LARGEST_BYTES = 1_000_000  # nobody can review more


def project_config(project: Project) -> dict[str, bytes]:
    """Read once, so that what is used is what was trusted."""
    root = project.root
    paths = [root / PROJECT_SETTINGS, root / PROJECT_MCP, *sorted((root / HOOK_SCRIPTS).rglob("*"))]
    config = {}
    for path in paths:
        if os.path.isfile(path) and "__pycache__" not in path.parts:
            if path.stat().st_size > LARGEST_BYTES:
                raise UserError(f"{path} is over {LARGEST_BYTES:,} bytes, which is too big to review and trust.")
            config[str(path.relative_to(root))] = path.read_bytes()
    return config


def is_trusted(project: Project, config: dict[str, bytes]) -> bool:
    record = project.folder / "trusted"
    return not config or (os.path.isfile(record) and record.read_text() == _fingerprint(config))


def trust(project: Project, config: dict[str, bytes]) -> None:
    write_private(project.folder / "trusted", _fingerprint(config))


def trust_question(project: Project, config: dict[str, bytes]) -> Question:
    changed = (project.folder / "trusted").exists()
    return Question(
        "This repository's configuration has changed. Trust it?"
        if changed
        else "Trust this repository's configuration?",
        (Option("no", "Go on without it", kind="no"), Option("yes", "Trust it", "asks again if it changes")),
        reason="It can run programs on this machine, as hooks or MCP servers, and allow commands.",
        body="\n\n".join(f"# {name}\n{decode_text(data)}" for name, data in config.items()),
    )


def _fingerprint(config: dict[str, bytes]) -> str:
    return hashlib.sha256(repr(sorted(config.items())).encode()).hexdigest()
