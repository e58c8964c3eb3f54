"""The usual `mcpServers` file: the user's own, and a repository's."""

import json
import os
import re
from collections.abc import Callable, Collection
from pathlib import Path
from typing import Literal

import msgspec
from msgspec.structs import replace

from agent.messages import Json
from harness.errors import UserError
from harness.paths import config_dir
from harness.settings.trust import PROJECT_MCP
from tools.encoding import decode_text

TABLE = "mcpServers"
VARIABLE = re.compile(r"\$\{(?:env:)?(\w+)(?::-([^}]*))?\}")
Origin = Literal["user", "project", "editor"]
Scalar = str | int | float | bool  # people write a port or a switch without quotes


class ServerConfig(msgspec.Struct, frozen=True, omit_defaults=True):
    type: str = ""
    command: str = ""
    args: tuple[Scalar, ...] = ()
    env: dict[str, Scalar] = {}
    cwd: str = ""
    url: str = ""
    headers: dict[str, Scalar] = {}
    disabled: bool = False

    def __post_init__(self) -> None:
        if bool(self.command) == bool(self.url):
            raise ValueError("it needs either `command` or `url`")

    @property
    def has_token(self) -> bool:
        """The user's own, so it needs no login."""
        return "authorization" in map(str.lower, self.headers)

    @property
    def target(self) -> str:
        return self.url or " ".join([self.command, *map(as_text, self.args)])


_KNOWN_KEYS = (*ServerConfig.__struct_fields__, "description")


def as_text(value: Scalar) -> str:
    return value if isinstance(value, str) else json.dumps(value)


def server_name(given: str) -> str:
    """A name with no dot, since a dot parts it from the name of a tool."""
    return re.sub(r"[^\w-]+", "-", given)[:64]


def user_mcp_path() -> Path:
    return config_dir() / "mcp.json"


def read_document(path: Path) -> Json:
    return parse_document(path.read_bytes() if os.path.isfile(path) else b"", path)


def parse_document(data: bytes, origin: object) -> Json:
    try:
        document = json.loads(decode_text(data).strip() or "{}")
    except (ValueError, RecursionError) as error:
        raise UserError(f"{origin} is not valid JSON: {error}.") from None
    if not isinstance(document, dict) or not isinstance(document.setdefault(TABLE, {}), dict):
        raise UserError(f'{origin} must have the form {{"{TABLE}": {{"NAME": {{...}}}}}}.')
    return document


def configured_servers(
    shared: dict[Path, bytes], warn: Callable[[str], None]
) -> dict[str, tuple[Origin, ServerConfig]]:
    """The user's servers, and over them the repository's. One that is malformed does not take the others with it."""
    found: dict[str, tuple[Origin, ServerConfig]] = {}
    for folder in (None, *shared):  # each `.mcp.json` is given by its folder, in which its programs start
        origin: Origin = "project" if folder else "user"
        file = folder / PROJECT_MCP if folder else user_mcp_path()
        try:
            document = parse_document(shared[folder], file) if folder else read_document(file)
        except (UserError, OSError) as error:
            warn(f"{error} Its servers are left out.")
            continue
        if not document[TABLE] and document.keys() - {TABLE, "$schema"}:
            warn(f"{file} has no servers under `{TABLE}`.")
        for name, entry in document[TABLE].items():
            try:
                config = msgspec.convert(entry, ServerConfig)
                if unknown := [key for key in entry if entry[key] and key not in _KNOWN_KEYS]:
                    warn(f"{file}: the server {name} has keys that Plimsoll does not use: {', '.join(unknown)}.")
                if folder and config.command and not config.cwd.startswith(("$", "~")):
                    config = replace(config, cwd=str(folder / config.cwd))
                found[server_name(name)] = (origin, config)
            except msgspec.ValidationError as error:
                warn(f"{file}: the server {name} is left out: {str(error).replace('`$.', '`')}.")
    return found


def expanded(config: ServerConfig, withheld: Collection[str]) -> ServerConfig:
    """With `${VAR}` and `${VAR:-default}` filled in. No variable named in `withheld`, or copy of one, is given out."""
    secrets = {os.environ.get(name) for name in withheld} - {None, ""}

    def value_of(match: re.Match[str]) -> str:
        name, default = match.groups()
        value = os.environ.get(name)
        if name in withheld or value in secrets:
            raise UserError(f"it asks for {name}, a provider key, which only your own {user_mcp_path()} may pass on")
        if value is None and default is None:
            raise UserError(f"it needs the variable {name}, which is not set")
        return value or default or ""

    def fill(value: Scalar) -> str:
        return VARIABLE.sub(value_of, as_text(value))

    return replace(
        config,
        command=fill(config.command),
        args=tuple(map(fill, config.args)),
        env={name: fill(value) for name, value in config.env.items()},
        cwd=fill(config.cwd),
        url=fill(config.url),
        headers={name: fill(value) for name, value in config.headers.items()},
    )
