"""Looking at files safely, with errors that the model can act on."""

import itertools
import os
import stat
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from agent.tool import Pointer, ToolError
from tools.generated import GENERATED
from tools.spelling import as_on_disk, folded, readable
from tools.threads import perform, stop_if_cancelled
from tools.workspace import Workspace, streamed_hash

CHUNK_BYTES = 256_000
HASHED_BYTES = 32_000_000  # the largest file that is hashed when read, and so can be edited or overwritten
_NAMES_SEARCHED = 20_000  # for a suggestion, which is not worth a long wait
_BULK_FOLDERS = GENERATED | {"target", "venv"}


@contextmanager
def as_tool_errors(action: str, name: str) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise ToolError(f"Cannot {action} {name}: {error.strerror or error}.") from None


def status_of(path: Path, name: str) -> os.stat_result | None:
    """The status of a file or folder, or None if there is none. What could block when opened is refused."""
    try:
        status = path.stat()
    except FileNotFoundError:
        return None
    if not stat.S_ISREG(status.st_mode) and not stat.S_ISDIR(status.st_mode):
        raise ToolError(f"{name} is a pipe, socket or device, not a file.")
    return status


def name_of(workspace: Workspace, argument: str) -> str:
    return str(argument) if isinstance(argument, Pointer) else workspace.name(workspace.resolve(argument))


def chunks_of(path: Path) -> Iterator[bytes]:
    with path.open("rb") as file:
        while chunk := file.read(CHUNK_BYTES):
            stop_if_cancelled()
            yield chunk


def file_hash(path: Path) -> str:
    return streamed_hash(chunks_of(path))


async def missing(workspace: Workspace, path: Path) -> ToolError:
    near = await perform(lambda: _near_names(workspace, path))
    hint = f" Did you mean {' or '.join(near)}?" if near else ""
    return ToolError(f"{workspace.name(path)} does not exist.{hint}")


def _near_names(workspace: Workspace, path: Path) -> list[str]:
    from rapidfuzz import fuzz, process

    if not path.is_relative_to(workspace.root):
        return []
    wanted = workspace.name(path)
    from_shell = as_on_disk(workspace.cwd / wanted)
    if from_shell.is_relative_to(workspace.root) and from_shell.exists():
        return [workspace.name(from_shell)]
    folder = next((parent for parent in path.parents if parent.is_dir()), workspace.root)
    found = itertools.chain(_walk(workspace, folder), _walk(workspace, workspace.root))
    names = {name: name.rpartition("/")[2] for name in itertools.islice(found, _NAMES_SEARCHED)}
    close = process.extract(
        path.name, names, scorer=fuzz.ratio, processor=lambda name: folded(name).lower(), score_cutoff=75, limit=None
    )
    ranked = sorted((-score - fuzz.ratio(wanted, name), name) for _, score, name in close)
    return [readable(name) for _, name in ranked[:3]]


def _walk(workspace: Workspace, top: Path) -> Iterator[str]:
    for folder, folders, files in os.walk(top):
        stop_if_cancelled()
        here = Path(folder)
        folders[:] = [
            name
            for name in folders
            if not name.startswith(".") and name not in _BULK_FOLDERS and here / name not in workspace.private
        ]
        prefix = "" if here == workspace.root else workspace.name(here) + "/"
        yield from (prefix + name for name in files + folders)
