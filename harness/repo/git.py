"""What is known of a repository, without running anything that its configuration names."""

import hashlib
import os
import re
import shutil
import subprocess
from collections.abc import Iterable, Sequence
from contextlib import suppress
from pathlib import Path

from harness.errors import UserError
from harness.paths import real, within

# For when git has to run outside the sandbox: it then starts none of the hooks and helpers that an agent could write.
_INERT = (
    "core.hooksPath=/dev/null",
    "core.fsmonitor=",
    "log.showSignature=false",
    "gc.auto=0",
    "maintenance.auto=false",
)
INERT_OPTIONS = tuple(word for setting in _INERT for word in ("-c", setting))


class GitError(UserError):
    pass


def repository_top(folder: Path) -> Path | None:
    return next((parent for parent in (folder, *folder.parents) if os.path.exists(parent / ".git")), None)


def current_branch(folder: Path) -> str | None:
    """The short id when HEAD is detached; None outside a repository."""
    top = repository_top(folder)
    if not (folders := git_folders(top / ".git") if top else []):
        return None
    head = git_file(folders[0] / "HEAD").strip()
    return head.removeprefix("ref: refs/heads/") if head.startswith("ref:") else head[:8]


def main_checkout(top: Path) -> Path:
    """The working tree that a worktree was added to, or the bare repository. Both must name each other."""
    folders = git_folders(top / ".git")
    if len(folders) < 2 or real(folders[0] / git_file(folders[0] / "gitdir").strip()) != top / ".git":
        return top
    return submodule_top(folders[1]) or (folders[1].parent if folders[1].name == ".git" else folders[1])


def submodule_top(git_folder: Path) -> Path | None:
    """The working tree that a git folder names, as a submodule's does."""
    named = re.search(r"(?m)^\s*worktree = (.+)$", git_file(git_folder / "config"))
    return real(git_folder / named[1]) if named else None


def git_folders(marker: Path) -> list[Path]:
    """The folder that a `.git` is or points to and, for a worktree, the one that it shares."""
    pointer = git_file(marker).strip().removeprefix("gitdir:").strip()
    own = real(marker.parent / pointer if pointer else marker)
    shared = git_file(own / "commondir").strip()
    folders = [own, real(own / shared)] if shared else [own]
    return [folder for folder in folders if os.path.lexists(folder / "HEAD")]


def git_file(path: Path) -> str:
    with suppress(OSError):
        if path.is_file():
            return os.fsdecode(path.read_bytes()).replace("\0", "")
    return ""


def blob_id(data: bytes) -> str:
    digest = hashlib.sha1(b"blob %d\0" % len(data), usedforsecurity=False)
    digest.update(data)
    return digest.hexdigest()


def git_program(folder: Path) -> str:
    """The system's comes first, and none in the folder counts, so no command can replace it."""
    places = [place for place in os.get_exec_path() if os.path.isabs(place) and not within(real(place), folder)]
    if not (program := shutil.which("git", path=os.pathsep.join([os.defpath, *places]))):
        raise GitError("git is not installed")
    return program


def git(folder: Path, *arguments: str | bytes, given: bytes = b"", fine: Sequence[int] = (0,)) -> bytes:
    """Its output, if it exits with a code that is `fine`. It runs with nothing that a command could plant."""
    env = {name: value for name, value in os.environ.items() if not name.startswith("GIT_")}
    command = [git_program(folder), "--no-optional-locks", *INERT_OPTIONS, "-c", "protocol.allow=never", *arguments]
    try:
        done = subprocess.run(command, cwd=folder, env=env, input=given, capture_output=True, start_new_session=True)
    except OSError as error:
        raise GitError(f"git could not run in {folder}: {error.strerror}") from error
    if done.returncode not in fine:
        raise GitError(f"git failed in {folder}: {done.stderr.decode(errors='replace').strip().partition(chr(10))[0]}")
    return done.stdout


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
