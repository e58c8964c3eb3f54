"""Proves that a sandbox confines, with a rule of each kind: any may fail to load, stop every command, or stop none."""

import asyncio
import os
import shutil
import signal
import tempfile
from collections.abc import Awaitable, Callable
from contextlib import suppress
from pathlib import Path

from agent.tool import PendingWrite, ToolError
from harness.paths import private_dir
from harness.sandbox.cell import Cell
from harness.sandbox.layout import Access, Layout
from harness.sandbox.observer import Observer, Watcher

TRIAL_S = 20  # it takes milliseconds, even on a busy machine
# Prints the read-only file's line, and the hidden file's only if that can be read.
_TRIAL = """set -e; /bin/sh -c 'echo > made' > /dev/null; read -r line < inner/fixed; echo "$line"
{ echo changed > inner/fixed || :; read -r line < inner/hidden || line=; } 2> /dev/null
[ "$line" != original ] || echo "$line"
"""


class _Witness(Watcher):
    def __init__(self) -> None:
        self.paths: list[str] = []

    def on_write(self, write: PendingWrite, pid: int) -> None:
        self.paths.append(write.path)


async def try_out(enter: Callable[[Layout], Awaitable[Cell]], folder: Path, shell: str) -> None:
    for name in ("fixed", "hidden"):
        (private_dir(folder / "inner") / name).write_text("original\n")
    access: dict[Path, Access] = {folder: "write", folder / "inner/fixed": "read", folder / "inner/hidden": "hide"}
    witness = _Witness()
    with tempfile.TemporaryFile() as output, tempfile.TemporaryFile() as complaint, open(os.devnull) as nothing:
        async with asyncio.timeout(TRIAL_S):
            cell = await enter(Layout(access, watched=[folder / "absent"]))
            files = dict(enumerate(file.fileno() for file in (nothing, output, complaint)))
            process, reports = await cell.spawn([shell, "-c", _TRIAL], folder, {}, files)
            if reports is not None:
                Observer(reports, witness)
            try:
                code = await process.wait()
            finally:
                cell.close()
                if process.returncode is None:
                    with suppress(OSError):
                        os.killpg(process.pid, signal.SIGKILL)
        printed, said = (os.pread(file.fileno(), 4096, 0) for file in (output, complaint))
    unseen = reports is not None and str(folder / "made") not in witness.paths
    if code or unseen or printed != b"original\n" or (folder / "inner/fixed").read_text() != "original\n":
        why = said.decode(errors="replace").strip() if code else ""
        raise ToolError(why or "a trial command was not confined as it should be")
    shutil.rmtree(folder)
