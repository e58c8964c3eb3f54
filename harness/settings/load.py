"""Settings files, layered: the user's, the repository's, the user's for this project, then flags."""

import difflib
import re
import tomllib
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import msgspec
from msgspec import inspect

from agent.messages import Json
from agent.model import TIERS
from harness.errors import UserError
from harness.paths import config_dir, write_private
from harness.project import Checkout, Project
from harness.settings.findings import Findings
from harness.settings.rule_text import anchored, for_worktree
from harness.settings.schema import Settings
from tools.encoding import decode_text

FILE = "settings.toml"
# A repository may not say where code or keys are sent, double the prices, or lift the guards.
USER_ONLY = (
    *("model", "endpoints", "models", "aliases", "tiers", "service"),
    *("on_hangup", "add_dirs", "agents.allow_models", "permissions.sandbox", "permissions.container"),
)
# Files that were written for earlier releases may have these, and still open.
RETIRED_BUDGETS = (
    *("line_characters", "whole_file_bytes", "markers", "marker_lines", "rule_file_characters", "views"),
    *("kept_file_count", "kept_share_of_line", "sweep_tokens"),
)
ADDED_UP = ("allow", "ask", "deny", "hooks")  # a later layer adds to these lists, so it cannot remove a deny rule


class Layer(NamedTuple):
    file: Path | None
    values: Json
    folder: Path | None = None  # where its relative paths start, if not at the workspace


def user_settings_path() -> Path:
    return config_dir() / FILE


def workspace_settings_path(project: Project) -> Path:
    return project.folder / FILE


def load_settings(
    checkout: Checkout, flags: Json, found: Sequence[Layer] = (), findings: Findings | None = None
) -> Settings:
    """`found` are the layers from the repository's files and Claude Code's."""
    personal = {workspace_settings_path(checkout.project): checkout.top, checkout.format_1_folder / FILE: checkout.root}
    layers = [
        Layer(user_settings_path(), _read(user_settings_path())),
        *found,
        *(Layer(path, _read(path), folder) for path, folder in personal.items()),
        Layer(None, flags),
    ]
    values: Json = msgspec.json.decode(msgspec.json.encode(Settings()))
    for layer in layers:
        for key in _remove(layer.values, [f"budgets.{name}" for name in RETIRED_BUDGETS]):
            if findings and layer.file:
                findings.warn(layer.file, f"`{key}` is no longer a setting, and is ignored. Delete it")
        _validate(merged(values, layer.values), layer.file or "the command line")
        values = merged(values, _placed(layer, checkout))
        if "tier" in layer.values and "model" not in layer.values and layer not in found:  # those may not unset it
            values["model"] = None
        if layer.values.keys() & {"tier", "model"} and "ladder" not in layer.values and layer not in found:
            values["ladder"] = []
    main = Checkout(checkout.versions(checkout.root)[-1], checkout.project.root, checkout.project)
    return in_worktree(msgspec.convert(values, Settings), main, checkout)


def in_worktree(settings: Settings, origin: Checkout, worktree: Checkout) -> Settings:
    """What is denied in one of the two checkouts is denied in the other."""
    if origin.top == worktree.top:
        return settings
    added = {}
    for key in ("ask", "deny"):
        rules = getattr(settings.permissions, key)
        more = (for_worktree(rule, origin.root, origin.top, worktree.top) for rule in rules)
        added[key] = [rule for rule in more if rule and rule not in rules]
    return overlaid(settings, {"permissions": added})


def shared_layer(path: Path, data: bytes, folder: Path, findings: Findings) -> Layer:
    values = _parse(data, path)
    ignored = _remove(values, USER_ONLY)
    if values.get("mode") == "unrestricted":
        ignored.append(f'mode = "{values.pop("mode")}"')
    if isinstance(ladder := values.get("ladder"), list) and any(name not in TIERS for name in ladder):
        ignored += _remove(values, ["ladder"])  # it names a model
    for key in ignored:
        findings.warn(path, f"`{key}` is ignored. Only your own settings can set it")
    return Layer(path, values, folder)


def _placed(layer: Layer, checkout: Checkout) -> Json:
    """Its paths as seen from where the session starts."""
    values, folder, file = dict(layer.values), layer.folder, layer.file
    if not (folder and file):
        return values
    if permissions := values.get("permissions"):
        values["permissions"] = placed = dict(permissions)
        for key in permissions.keys() & {"allow", "ask", "deny"}:
            placed[key] = [anchored(rule, folder, checkout.root) for rule in permissions[key]]
    if hooks := values.get("hooks"):
        owner = next((each for each in checkout.versions(folder) if each == file.parents[1]), folder)
        values["hooks"] = [{"folder": str(owner)} | hook for hook in hooks]
    return values


def overlaid(settings: Settings, changes: Json) -> Settings:
    return _validate(merged(msgspec.to_builtins(settings), changes), "this session's choices")


def save_setting(path: Path, key: Sequence[str], value: object, *, append: bool = False) -> None:
    """Change one key, keeping the file's comments and layout."""
    import tomlkit

    try:
        document = tomlkit.parse(decode_text(path.read_bytes()) if path.exists() else "")
        table: Any = document
        for name in key[:-1]:
            table = table.setdefault(name, {})
        if append:
            table.setdefault(key[-1], []).append(value)
        else:
            table[key[-1]] = value
        write_private(path, tomlkit.dumps(document))
    except (OSError, ValueError) as error:
        raise UserError(f"Cannot save {'.'.join(key)} in {path}: {error}") from error


def _read(path: Path) -> Json:
    try:
        return _parse(path.read_bytes(), path)
    except (FileNotFoundError, NotADirectoryError):
        return {}
    except OSError as error:
        raise UserError(f"Cannot read {path}: {error.strerror}.") from error


def _parse(data: bytes, path: Path) -> Json:
    try:
        return tomllib.loads(decode_text(data))
    except ValueError as error:
        raise UserError(f"{path} is not valid TOML: {error}.") from error


def _remove(layer: Json, keys: Sequence[str]) -> list[str]:
    """Returns those of the dotted keys that it had."""
    removed = []
    for key in keys:
        section, _, name = key.rpartition(".")
        table = layer.get(section) if section else layer
        if isinstance(table, dict) and table.pop(name, None) is not None:
            removed.append(key)
    return removed


def merged(below: Json, above: Json) -> Json:
    values = dict(below)
    for key, value in above.items():
        if isinstance(value, dict) and isinstance(below.get(key), dict):
            value = merged(below[key], value)
        elif key in ADDED_UP and isinstance(value, list) and isinstance(below.get(key), list | tuple):
            value = [*below[key], *value]
        values[key] = value
    return values


def _validate(values: Json, origin: object) -> Settings:
    try:
        return msgspec.convert(values, Settings)
    except msgspec.ValidationError as error:
        problem = next(_misspellings(values, inspect.type_info(Settings), ""), None)
        problem = problem or re.sub(r"(.*) - at `\$\.(.*)`", r"`\2`: \1", str(error))
        raise UserError(f"{origin}: {problem}.") from None


def _misspellings(value: object, shape: inspect.Type, key: str) -> Iterator[str]:
    """Unknown keys and choices, each with the nearest valid one, which msgspec does not offer."""
    match shape, value:
        case inspect.StructType(), dict():
            fields = {field.name: field.type for field in shape.fields}
            for name, inner in value.items():
                if name in fields:
                    yield from _misspellings(inner, fields[name], f"{key}{name}.")
                else:
                    nearest = difflib.get_close_matches(name.lower(), fields, 1, 0)[0]
                    yield f"`{key}{name}` is not a setting. The nearest is `{key}{nearest}`"
        case inspect.DictType(), dict():
            for name, inner in value.items():
                yield from _misspellings(name, shape.key_type, key)
                yield from _misspellings(inner, shape.value_type, f"{key}{name}.")
        case inspect.VarTupleType(), list():
            for inner in value:
                yield from _misspellings(inner, shape.item_type, key)
        case inspect.UnionType(), str() | dict():
            for member in shape.types:
                yield from _misspellings(value, member, key)
        case inspect.LiteralType(), _ if value not in shape.values:
            yield f"`{key[:-1]}` cannot be {value!r}. It is one of {', '.join(map(str, shape.values))}"
