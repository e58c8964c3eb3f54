"""The one way to run git. It runs outside the sandbox, so it starts nothing that a command could have written."""

import functools
import hashlib
import os
import re
import shutil
import subprocess
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path

from agent.text import one_line
from harness.errors import UserError
from harness.paths import real, within, worktrees_dir

_INERT = ("core.hooksPath=/dev/null", "core.fsmonitor=", "log.showSignature=false", "gc.auto=0", "maintenance.auto=0")
_OFFLINE = {"GIT_ALLOW_PROTOCOL": "", "GIT_NO_LAZY_FETCH": "1"}  # a partial clone would start a transport's programs
# Git's other variables lead to another repository, as they do when a hook has started Plimsoll, or name a program.
_OBEYED = re.compile(r"(?!GIT_)|GIT_(?:CONFIG_|AUTHOR_|COMMITTER_|LFS_|PYTHON_|EXEC_PATH)")

writable: set[Path] = set()  # the folders that commands may write to. No program is taken from them


class GitError(UserError):
    pass


def repository_top(folder: Path) -> Path | None:
    return next((parent for parent in (folder, *folder.parents) if os.path.exists(parent / ".git")), None)


def git(
    folder: Path,
    *arguments: str | bytes,
    given: bytes = b"",
    fine: Sequence[int] = (0,),
    env: Mapping[str, str] = _OFFLINE,
) -> bytes:
    """Its output, if it exits with a code that is `fine`. It blocks. To read or write working files, see `config`."""
    program, search = _program(os.environ.get("PATH", ""), (*writable, *filter(None, [repository_top(folder)])))
    # GitPython runs this program as it is imported, which takes too long to do at the start.
    os.environ.setdefault("GIT_PYTHON_GIT_EXECUTABLE", program)
    unset = [word for name in os.environ if not _OBEYED.match(name) for word in ("-u", name)]
    command = ["/usr/bin/env", *unset, *map("=".join, env.items()), program] if unset else [program]
    command += ["-C", str(folder), "--no-optional-locks", *(word for setting in _INERT for word in ("-c", setting))]
    try:
        from git import Git, GitCommandNotFound
    except ImportError as error:
        raise GitError(f"GitPython could not start {program}: {one_line(str(error), 200)}") from error
    try:
        running = Git("/").execute(
            [*command, *map(os.fsdecode, arguments)],
            istream=subprocess.PIPE,
            as_process=True,
            env={"PATH": search, **env},
            start_new_session=True,
        )
        assert running.proc
        output, complaint = running.proc.communicate(given)
    except (OSError, GitCommandNotFound) as error:
        raise GitError(f"git could not run: {one_line(str(error), 200)}") from error
    if running.proc.returncode not in fine:
        raise GitError(f"git failed in {folder}: {one_line((complaint or output).decode(errors='replace'), 400)}")
    return bytes(output)


def git_line(folder: Path, *arguments: str, fine: Sequence[int] = (0,)) -> str:
    return os.fsdecode(git(folder, *arguments, fine=fine)).rstrip("\n")


def reflog(folder: Path, *refs: str, options: Sequence[str] = ()) -> str:
    """A line for each move, newest first: the commit, and why. `options` are git's own, such as --git-dir."""
    return git_line(folder, *options, "log", "--walk-reflogs", "--ignore-missing", "--format=%H %gs", *refs, "--")


def names_in(output: bytes) -> list[str]:
    """From the output of a command that was given -z."""
    return [os.fsdecode(name) for name in output.split(b"\0") if name]


def load_blobs(folder: Path, blobs: Iterable[str], *options: str) -> dict[str, bytes]:
    """Those that the repository has."""
    output = git(folder, *options, "cat-file", "--batch", given=os.fsencode("".join(f"{blob}\n" for blob in blobs)))
    found, at = {}, 0
    while at < len(output):
        end = output.index(b"\n", at) + 1
        header, at = output[at:end].split(), end
        if len(header) == 3 and header[2].isdigit():
            found[header[0].decode()] = output[end : end + int(header[2])]
            at += int(header[2]) + 1
    return found


def blob_id(data: bytes, algorithm: str = "sha1") -> str:
    digest = hashlib.new(algorithm, b"blob %d\0" % len(data), usedforsecurity=False)
    digest.update(data)
    return digest.hexdigest()


def unwritable_folders(path: str, unsafe: Sequence[Path]) -> list[str]:
    """Those of a PATH in which no command could have put a program."""
    folders = [each for each in path.split(os.pathsep) if os.path.isabs(each)]
    folders = [each for each in folders if not within(real(each), worktrees_dir(), *unsafe)]
    return folders or os.defpath.split(os.pathsep)


@functools.lru_cache
def _program(path: str, unsafe: tuple[Path, ...]) -> tuple[str, str]:
    """The first git on the user's PATH that no command could have written, and a PATH for its own helpers."""
    folders = unwritable_folders(path, unsafe)
    folders = [each for each in folders if not within(real(f"{each}/git"), *unsafe)] + os.defpath.split(os.pathsep)
    if not (program := shutil.which("git", path=(search := os.pathsep.join(folders)))):
        raise GitError("git is not installed")
    return program, search
