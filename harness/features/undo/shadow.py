"""The shadow git repository, which keeps the bytes of every version.

Only its object store is used. With no index, branch or work tree there is no lock for a killed process to leave, two
sessions cannot get in each other's way, and no attribute, filter or hook ever sees the bytes.
"""

import contextlib
import io
import os
import subprocess
import tempfile
import time
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

from harness.errors import UserError
from harness.git import blob_id
from harness.paths import private_dir, write_private

Keep = Callable[[bytes], str]

# Nothing refers to the objects, so git is told never to prune them. Speed matters more than the last tenth of size.
CONFIG = """[core]
repositoryformatversion = 1
bare = true
compression = 1
[extensions]
preciousObjects = true
"""
ABANDONED_S = 86_400  # a half-written pack this old has no writer any more


class ShadowError(UserError):
    pass


class Shadow:
    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self._loose: Any = None

    @property
    def is_open(self) -> bool:
        return self._loose is not None

    def open(self) -> None:
        """Slow the first time, since it imports GitPython."""
        if self._loose:
            return
        try:
            import git  # noqa: F401  # it checks that git is installed
            from gitdb import LooseObjectDB  # type: ignore[import-untyped]
        except ImportError as error:
            raise ShadowError("git is not installed") from error
        if not (self.folder / "HEAD").exists():
            for name in ("objects/pack", "refs"):
                private_dir(self.folder / name)
            write_private(self.folder / "config", CONFIG)
            write_private(self.folder / "HEAD", "ref: refs/heads/main\n")
        for pack in (self.folder / "objects/pack").glob("tmp_*"):
            with contextlib.suppress(OSError):
                if pack.stat().st_mtime < time.time() - ABANDONED_S:
                    pack.unlink()
        self._loose = LooseObjectDB(str(self.folder / "objects"))

    def was_deleted(self) -> bool:
        """If so, the next `open` makes it anew."""
        deleted = self.is_open and not (self.folder / "HEAD").exists()
        self._loose = None if deleted else self._loose
        return deleted

    def keep(self, data: bytes) -> str:
        """Store one version, without starting a process."""
        self.open()
        from gitdb import IStream

        return str(self._loose.store(IStream(b"blob", len(data), io.BytesIO(data))).hexsha.decode())

    @contextlib.contextmanager
    def packing(self) -> Iterator[Keep]:
        """Store many versions in one pack. They are safe once the block has ended."""
        with self._running("fast-import", "--quiet", "--done", "--depth=0") as process:

            def keep(data: bytes) -> str:
                process.stdin.writelines((b"blob\ndata %d\n" % len(data), data))
                return blob_id(data)

            keep(os.urandom(16))  # a pack is named after its content, and two sessions must not claim one name
            yield keep
            process.stdin.write(b"done\n")

    @contextlib.contextmanager
    def reading(self) -> Iterator[Callable[[str], bytes]]:
        with self._running("cat-file", "--batch") as process:

            def load(blob: str) -> bytes:
                process.stdin.write(f"{blob}\n".encode())
                process.stdin.flush()
                header = process.stdout.readline().split()
                data = bytes(process.stdout.read(int(header[2]) + 1)[:-1]) if len(header) == 3 else None
                if data is None or blob_id(data) != blob:
                    raise ShadowError(f"A saved copy is missing from {self.folder}.")
                return data

            yield load

    def merge(self, ours: bytes, base: bytes, theirs: bytes) -> bytes | None:
        """`ours` with the change from `base` to `theirs`. None if the changes overlap, or the data is not text."""
        with tempfile.TemporaryDirectory(dir=self.folder) as folder:
            files = [Path(folder, str(number)) for number in range(3)]
            for file, data in zip(files, (ours, base, theirs), strict=True):
                file.write_bytes(data)
            status, _, _ = self._git("merge-file", *map(str, files), with_extended_output=True, with_exceptions=False)
            return None if status else files[0].read_bytes()

    @contextlib.contextmanager
    def _running(self, *arguments: str) -> Iterator[Any]:
        handle = self._git(*arguments, as_process=True, istream=subprocess.PIPE)
        process = handle.proc
        try:
            with contextlib.suppress(BrokenPipeError):  # its exit status says why
                yield process
        except BaseException:
            process.kill()
            raise
        finally:
            complaint = process.communicate()[1].decode(errors="replace").strip()
        if process.returncode:
            raise ShadowError(f"git failed in {self.folder}: {complaint.partition(chr(10))[0]}")

    def _git(self, *arguments: str, **options: Any) -> Any:
        self.open()
        from git import Git

        # GitPython can only add to the environment, so `env -i` clears it: no GIT_* variable, and no home to read.
        clean = ["env", "-i", f"PATH={os.environ.get('PATH', os.defpath)}", "GIT_CONFIG_NOSYSTEM=1", "GIT_DIR=."]
        return Git(self.folder).execute([*clean, "git", *arguments], start_new_session=True, **options)
