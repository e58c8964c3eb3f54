"""Running the ripgrep that is installed with Plimsoll."""

import asyncio
import functools
import os
import shutil
import signal
import sysconfig
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

from agent.tool import ToolError
from tools import processes


class TooMuchOutput(ToolError):
    pass


@functools.cache
def executable() -> str:
    # An isolated install does not put its own scripts on PATH.
    found = shutil.which("rg", path=sysconfig.get_path("scripts")) or shutil.which("rg")
    if found is None:
        raise ToolError("ripgrep (rg) is missing. Install it, or install Plimsoll again.")
    return found


def walk_options(folder: Path, private: Sequence[Path] = ()) -> list[str]:
    """Which files a search that runs in `folder` covers: dotfiles too, but nothing ignored or private."""
    options = ["--hidden", "--glob=!.git"]
    # Inside a repository this flag would also apply ignore files from above its root, such as a home folder's `*`.
    if not any(os.path.lexists(parent / ".git") for parent in (folder, *folder.parents)):
        options.append("--no-require-git")
    for path in (Path(os.path.realpath(path)) for path in private):
        if path.is_relative_to(folder):
            escaped = "".join(f"\\{char}" if char in "\\*?[]{}! " else char for char in str(path.relative_to(folder)))
            options.append(f"--glob=!/{escaped}")
    return options


async def run(options: Sequence[str], folder: Path, most_bytes: int) -> bytes:
    argv = [executable(), "--no-config", "--no-messages", "--no-mmap", "--null", *options]
    group = await processes.start(argv, cwd=folder, env=processes.environment())
    process, output = group.process, bytearray()
    assert process.stdout and process.stderr
    try:
        while chunk := await process.stdout.read(most_bytes):
            output += chunk
            if len(output) > most_bytes:
                raise TooMuchOutput("The search finds too much. Narrow the pattern, path or glob.")
        complaint = await process.stderr.read()
        await process.wait()
    except BaseException:
        group.stop()
        await asyncio.shield(_discard(process))
        raise
    group.release()
    if complaint and process.returncode not in (0, 1) and not output:
        raise ToolError(complaint.decode(errors="replace").removeprefix("rg: ").strip())
    return bytes(output)


async def _discard(process: asyncio.subprocess.Process) -> None:
    if process.returncode is None:
        with suppress(ProcessLookupError):
            os.kill(process.pid, signal.SIGKILL)  # `process.kill` could collect it behind asyncio's back
    await process.communicate()
