"""Questions that only git can answer. It runs outside the sandbox, so with nothing that a command could plant."""

import os
import shutil
import subprocess
import tempfile
from collections.abc import Iterable, Sequence
from pathlib import Path

from harness.git import INERT_OPTIONS, GitError, repository_top
from harness.paths import real, within


def git(folder: Path, *arguments: str | bytes, given: bytes = b"", fine: Sequence[int] = (0,)) -> bytes:
    """Its output, if it exits with a code that is `fine`. The system's git comes first: no command can replace it."""
    places = [place for place in os.get_exec_path() if os.path.isabs(place) and not within(real(place), folder)]
    if not (program := shutil.which("git", path=os.pathsep.join([os.defpath, *places]))):
        raise GitError("git is not installed")
    env = {name: value for name, value in os.environ.items() if not name.startswith("GIT_")}
    command = [program, "--no-optional-locks", *INERT_OPTIONS, "-c", "protocol.allow=never", *arguments]
    try:
        done = subprocess.run(command, cwd=folder, env=env, input=given, capture_output=True, start_new_session=True)
    except OSError as error:
        raise GitError(f"git could not run in {folder}: {error.strerror}") from error
    if done.returncode not in fine:
        raise GitError(f"git failed in {folder}: {done.stderr.decode(errors='replace').strip().partition(chr(10))[0]}")
    return done.stdout


def without_filters(top: Path) -> list[bytes]:
    """Options for a command that reads working files. A filter may be a script in the workspace."""
    keys = git(top, "config", "-z", "--name-only", "--get-regexp", r"^filter\.", fine=(0, 1)).split(b"\0")[:-1]
    return [word for key in keys for word in (b"-c", key + b"=")]


def tracks_any(folder: bytes) -> bool:
    """True also when git cannot say."""
    top = repository_top(Path(os.fsdecode(folder)))
    try:
        return top is not None and bool(git(top, "--literal-pathspecs", "ls-files", "-z", "--", folder))
    except GitError:
        return True


def ignored_folders(top: Path, folders: Iterable[bytes]) -> set[bytes]:
    """Those that git ignores, and in which it tracks nothing."""
    given = b"".join(folder + b"/\0" for folder in folders if within(os.fsdecode(folder), top))
    try:
        found = git(top, "check-ignore", "-z", "--stdin", given=given, fine=(0, 1)) if given else b""
    except GitError:
        return set()
    return {folder for folder in found.split(b"/\0")[:-1] if not tracks_any(folder)}


def load_blobs(folder: Path, blobs: Iterable[str], *options: str) -> dict[str, bytes]:
    """Those that the repository has."""
    output = git(folder, *options, "cat-file", "--batch", given="".join(f"{blob}\n" for blob in blobs).encode())
    found, at = {}, 0
    while at < len(output):
        end = output.index(b"\n", at) + 1
        header, at = output[at:end].split(), end
        if len(header) == 3:
            found[header[0].decode()] = output[end : end + int(header[2])]
            at += int(header[2]) + 1
    return found


def merged(ours: bytes, base: bytes, theirs: bytes) -> bytes | None:
    """`ours` with the change from `base` to `theirs`. None if the changes overlap, or the data is not text."""
    with tempfile.TemporaryDirectory() as folder:
        for name, data in (("ours", ours), ("base", base), ("theirs", theirs)):
            Path(folder, name).write_bytes(data)
        try:
            return git(Path(folder), "merge-file", "--stdout", "ours", "base", "theirs")
        except GitError:
            return None
