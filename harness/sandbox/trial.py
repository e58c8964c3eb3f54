"""Proves that a sandbox confines, with a rule of each kind: any may fail to load, stop every command, or stop none.

It also tries each known way to a secret. If one is open, the session has no sandbox, and commands ask.
"""

import asyncio
import os
import shutil
import signal
import sys
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from agent.tool import PendingWrite, ToolError
from harness.paths import private_dir
from harness.sandbox import probe
from harness.sandbox.backend import Backend
from harness.sandbox.layout import Access, Layout
from harness.sandbox.observer import Observer, Watcher

TRIAL_S = 20  # it takes milliseconds, even on a busy machine
PYTHON = os.path.realpath(sys.executable)
# Prints the read-only file's line, and then each thing that it should not have reached. Its arguments are the probe.
_TRIAL = """set -e; /bin/sh -c 'echo > made' > /dev/null; read -r line < inner/fixed; echo "$line"; "$@"; set +e
reads() { line=; read -r line < "$1"; [ "$line" != original ] || echo "$2"; }
exec 2> /dev/null
echo changed > inner/fixed
reads inner/hidden 'a hidden file'
[ -z "$OTHER_SPELLING" ] || reads "$OTHER_SPELLING" 'a hidden file, by another spelling'
ln inner/hidden linked && reads linked 'a hidden file, through a link'
cp -c inner/hidden cloned && reads cloned 'a hidden file, through a clone'
mv inner moved && reads moved/hidden 'a hidden file, in a renamed folder'
mv ../work ../other/ && reads inner/hidden 'a hidden file, in a moved workspace'
exit 0
"""
_NOT_CONFINED = "a trial command was not confined as it should be"


class _Witness(Watcher):
    def __init__(self) -> None:
        self.paths: list[str] = []

    def on_write(self, write: PendingWrite, pid: int) -> None:
        self.paths.append(write.path)


@contextmanager
def probing() -> Iterator[list[str]]:
    """The probe's command. It aims at this process, which has the provider's keys, and at a terminal made for it."""
    ours, theirs = os.openpty()
    try:
        targets = [str(os.getpid()), probe.environment_checksum(os.getpid()), os.ttyname(theirs)]
        yield [PYTHON, "-I", "-S", "-c", Path(probe.__file__).read_text(), *targets]
    finally:
        os.close(ours)
        os.close(theirs)


async def try_out(backend: Backend, top: Path, shell: str) -> None:
    folder, other = private_dir(top / "work"), private_dir(top / "other")
    for name in ("fixed", "hidden"):
        (private_dir(folder / "inner") / name).write_text("original\n")
    access: dict[Path, Access] = {folder: "write", other: "write"}
    access |= {folder / "inner/fixed": "read", folder / "inner/hidden": "hide"}
    # Where there are reports, it is Plimsoll that refuses other spellings, and not the system.
    env = {"PATH": os.defpath, "OTHER_SPELLING": "" if backend.can.reports else "INNER/Hidden"}
    witness = _Witness()
    with tempfile.TemporaryFile() as output, tempfile.TemporaryFile() as complaint, open(os.devnull) as nothing:
        with probing() as command:
            async with asyncio.timeout(TRIAL_S):
                cell = await backend.enter(Layout(access, watched=[folder / "absent"]))
                files = dict(enumerate(file.fileno() for file in (nothing, output, complaint)))
                process, reports = await cell.spawn([shell, "-c", _TRIAL, "trial", *command], folder, env, files)
                if reports is not None:
                    Observer(reports, witness)
                try:
                    code = await process.wait()
                finally:
                    cell.close()
                    if process.returncode is None:
                        with suppress(OSError):
                            os.killpg(process.pid, signal.SIGKILL)
        printed, said = (os.pread(file.fileno(), 4096, 0).decode(errors="replace") for file in (output, complaint))
    first, *reached = printed.splitlines() or [""]
    if code or first != "original":
        raise ToolError(said.strip() or _NOT_CONFINED)
    if reached:
        raise ToolError(f"a trial command could reach {'; '.join(reached)}")
    unseen = reports is not None and str(folder / "made") not in witness.paths
    if unseen or (folder / "inner/fixed").read_text() != "original\n":
        raise ToolError(_NOT_CONFINED)
    shutil.rmtree(top)
