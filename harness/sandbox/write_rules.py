"""Judges a change that mounts allow, by who makes it: git may do what a script may not."""

import errno
import os
import re
import shlex
from collections.abc import Callable, Iterator
from contextlib import suppress
from pathlib import Path

from agent.tool import PendingWrite, ToolError
from harness.paths import falls_under, real, within
from harness.policy.git_commands import git_action, split_options
from harness.policy.grants import holds_hooks
from harness.policy.verdicts import Grant, Policy
from harness.repo.git import git
from harness.sandbox.git_controls import HOOKS_PATH, hooks_path_in, risky_settings
from harness.sandbox.layout import Layout
from harness.sandbox.observer import ALREADY_WRITTEN, status_number
from tools.letter_case import spelt

_GIT_CONTROL = re.compile(
    r"(?:(?:worktrees|modules)/.+/)?(config|config\.worktree|commondir|gitdir|hooks(?:/.*)?)", re.I
)
_HARMLESS_PART = re.compile(r"(?:refs|logs|objects|lfs)/.*|.*/(?:refs|logs)/.*|.*\.sample")
_ALTERNATES = "objects/info/alternates"
# These take a file's contents from a commit, and not from the model.
_CHECKS_OUT = frozenset("checkout switch merge rebase stash reset restore cherry-pick revert pull bisect".split())  # noqa: SIM905
_CLEARS = _CHECKS_OUT | {"clean", "rm", "read-tree", "checkout-index", "worktree"}  # these delete whole folders


class Answered(Exception):
    """The call returns this errno, or succeeds at 0 or ALREADY_WRITTEN, and the result needs no word about it."""

    def __init__(self, code: int) -> None:
        self.code = code


class Forbidden(ToolError):
    """By the user, or with a way to ask of its own, so leaving the sandbox is not offered."""


class WriteRules:
    """For one command. It is used in the observer's thread."""

    def __init__(
        self,
        policy: Policy,
        grant: Grant,
        layout: Layout,
        made: set[str],
        approve: Callable[[str, str], bool],
        approve_hooks: Callable[[Path], bool],
        tell: Callable[[str], None],
    ) -> None:
        """`made` holds the git folders that the session's commands created.

        `approve` asks about a git command, and `approve_hooks` about a folder of hooks.
        """
        self._policy, self._grant, self._layout, self._made = policy, grant, layout, made
        self._approve, self._approve_hooks, self._tell = approve, approve_hooks, tell
        self._open_hooks: list[Path] = []
        self._denied = policy.deny.confining().of("edit", "read")
        self._guarded = layout.guarded
        self._under = tuple(f"{path}/" for path in (*self._guarded, *layout.repositories))
        self._git_writers: set[int] = set()
        self._deletable: set[str] = set()  # the git folders that this command made, or may delete

    def check(self, write: PendingWrite, pid: int) -> None:
        """Raises ToolError to refuse it."""
        if self._layout.caseless:
            paths = (path and self._as_guarded(path) for path in (write.path, write.source))
            write = PendingWrite(write.operation, next(paths), next(paths), write.progress)
        for path in (write.path, write.source):  # a hard link is a way to change its source
            if path and ("/.git" in path or f"{path}/".startswith(self._under) or self._denied):
                self._check_path(path, write, pid)
        if write.operation == "rename" and os.path.isdir(write.source):
            inside = (f"{write.source}/", f"{write.path}/")
            if held := next((path for path in self._guarded if path.startswith(inside)), None):
                raise ToolError(f"a folder that holds {self._name(held)} cannot be renamed")

    def _as_guarded(self, path: str) -> str:
        """Where the disk ignores case, a new `.GIT` or `.MCP.json` would serve as the guarded name does."""
        path = spelt(path)
        for guarded in self._guarded:
            if falls_under(path, guarded):
                path = "/".join([guarded, *path.split("/")[guarded.count("/") + 1 :]])
        return re.sub(r"(?i)/\.git(?=/|$)", "/.git", path)

    def _check_path(self, path: str, write: PendingWrite, pid: int) -> None:
        folder = self._git_folder(path)
        for rule in self._denied.rules:
            # The names in git's folder are git's own. `edit(*.lock)` is not about its index, nor `edit(logs)` a reflog.
            if rule.covers(folder if folder and ".git/" not in rule.text else path):
                raise Forbidden(f"{self._name(path)} was not changed, since the user's rule denies it: {rule.text}")
        if folder in self._made and write.operation == "write" and path == f"{folder}/config":
            self._copy_configuration(folder, pid)
        if folder:
            self._check_repository(folder, path[len(folder) + 1 :], write, pid)
        elif not self._is_writable(Path(path)):
            why = "is hidden" if self._layout.at(Path(path)) == "hide" else "is read-only"
            raise ToolError(f"{self._name(path)} {why}, and was not changed")
        elif within(path, *self._layout.watched) and not within(path, *self._open_hooks):
            if any(own and _subcommand(words) in _CHECKS_OUT for own, words in self._git_commands(pid)):
                self._tell(f"Git changed {self._name(path)}, which can make programs run code outside the sandbox.")
            elif folders := [folder for folder in self._layout.hooks if within(path, folder)]:
                self._check_hooks(max(folders))
            else:
                raise ToolError(f"{self._name(path)} can make git or Plimsoll run code, so only a checkout changes it")

    def _check_hooks(self, folder: Path) -> None:
        if not self._approve_hooks(folder):
            raise Forbidden(
                f"git's hooks in {self._name(str(folder))} were not set up, which needs the user's approval"
            )
        self._open_hooks.append(folder)

    def _check_repository(self, folder: str, inner: str, write: PendingWrite, pid: int) -> None:
        name, operation = self._name(f"{folder}/{inner}".rstrip("/")), write.operation
        if not inner and operation == "mkdir" and not os.path.lexists(folder):
            self._made.add(folder)
            self._deletable.add(folder)
        if not inner and operation == "remove" and os.path.exists(f"{folder}/HEAD") and not os.path.islink(folder):
            raise Answered(errno.ENOTEMPTY)  # git tidies away the empty folders above a deleted ref, and tries this too
        made = folder in self._made
        lends = inner == _ALTERNATES or (inner in ("objects", "objects/info") and operation in ("rename", "symlink"))
        if lends and (not made or within(self._policy.places.root, os.path.dirname(folder))):
            raise ToolError(f"{name} says which other repositories the sandbox shows, so it was not written")
        control = None if _HARMLESS_PART.fullmatch(inner) else _GIT_CONTROL.fullmatch(inner)
        if not made and operation == "remove" and self._clears_away(folder, pid):
            raise ToolError(f"{name} is a repository's history, which undo does not save, so it was not deleted")
        if made and operation == "remove" and folder not in self._deletable and not inner.endswith(".lock"):
            self._check_deletion(folder, pid)
        arms = control and inner not in ("config", "hooks")  # a change of its mode could make a hook run
        if made and (operation in ("remove", "mkdir") or (operation == "chmod" and not arms)):
            return
        hooks = Path(folder, "hooks") if inner.startswith("hooks/") else None
        if hooks in self._grant.writable:
            return
        if control and control[1].startswith("config") and operation == "rename" and write.path.endswith(inner):
            self._check_configuration(write, made)
        elif control and not self._is_writable(Path(folder, inner)):
            if any(own for own, _ in self._git_commands(pid)):
                raise Answered(errno.EROFS)  # as the mount would. Git LFS tries its hooks at every use
            if hooks and holds_hooks(hooks):
                way = f"To ask the user, start the command with `(cd {shlex.quote(str(hooks))});`"
                raise Forbidden(f"{name} can make git run code, so it was not written. {way}")
            raise ToolError(f"{name} can make git run code, so it was not written")
        elif control or (not inner and operation != "chmod"):
            raise ToolError(f"{name} can make git run code, so a sandboxed command may not write it")
        elif not made and pid not in self._git_writers:
            self._check_git_writer(name, pid)
            self._git_writers.add(pid)

    def _clears_away(self, folder: str, pid: int) -> bool:
        """Whether the writer is the git of a repository further out, to which this one is just a folder in the way."""
        with suppress(OSError):
            if os.path.dirname(folder).startswith(os.readlink(f"/proc/{pid}/cwd") + "/"):
                return any(own and _subcommand(words) in _CLEARS for own, words in self._git_commands(pid))
        return False

    def _check_deletion(self, folder: str, pid: int) -> None:
        """In a repository that an earlier command made. The user may have committed there since."""
        if any(self._git_commands(pid)) and not self._clears_away(folder, pid):
            return
        unpushed = ("--git-dir", folder, "rev-list", "-1", "--all", "--not", "--remotes", "--tags")
        if within(folder, self._policy.places.root) and git(Path("/"), *unpushed, fine=(0, 128)):
            text, name = shlex.join(_command_line(pid)), self._name(folder)
            if not self._approve(text, f"deletes the commits in {name} for good"):
                raise Forbidden(f"{name} holds commits that are on no remote, so deleting it needs the user's approval")
        self._deletable.add(folder)

    def _check_configuration(self, write: PendingWrite, made: bool) -> None:
        """Git writes the new file beside the old one, and renames it."""
        with open(
            write.source, "rb", opener=lambda path, flags: os.open(path, flags | os.O_NOFOLLOW | os.O_NONBLOCK)
        ) as file:
            wanted = file.read()
        target = Path(write.path)
        risky = risky_settings(target.read_bytes() if target.is_file() else b"", wanted, is_new=made)
        if risky == [HOOKS_PATH] and target.parent.name == ".git" and (value := hooks_path_in(wanted)):
            folder = real(target.parent.parent / os.path.expanduser(value))
            if self._holds_only_hooks(folder, target.parent.parent):
                self._check_hooks(folder)
                risky = []
        if risky:
            raise ToolError(f"a sandboxed command may not set {risky[0]} in {self._name(write.path)}")
        if self._layout.access.get(target) == "read":  # nothing can be renamed onto a mount
            target.write_bytes(wanted)
            os.unlink(write.source)
            raise Answered(0)

    def _copy_configuration(self, folder: str, pid: int) -> None:
        """A clone that is moved in from $TMPDIR is copied, file by file.

        What a program will write cannot be judged. So we judge the file that it has open to copy, and write that.
        """
        files = (file for file in Path(f"/proc/{pid}/fd").iterdir() if file.name != "0")  # a filter is no copier
        opened = [file for file in files if real(file).parts[-2:] == (".git", "config")]
        if len(opened) != 1 or not opened[0].is_file() or os.path.lexists(f"{folder}/config"):
            return
        wanted = opened[0].read_bytes()
        if risky := risky_settings(b"", wanted, is_new=True):
            raise ToolError(f"a sandboxed command may not set {risky[0]} in {self._name(folder)}/config")
        inside = os.open(folder, os.O_DIRECTORY)
        try:
            if os.readlink(f"/proc/self/fd/{inside}") != folder:  # a job has put a link on the way to it
                return
            with open(f"/proc/self/fd/{inside}/config", "xb") as copy:
                copy.write(wanted)
        finally:
            os.close(inside)
        raise Answered(ALREADY_WRITTEN)

    def _holds_only_hooks(self, folder: Path, top: Path) -> bool:
        """Approving it must open nothing else that is guarded."""
        others = [path for path in self._layout.watched if path not in self._layout.hooks]
        guarded = within(folder, *others) or any(within(path, folder) for path in others)
        return (
            within(folder.parent, top) and self._is_writable(folder) and not (guarded or self._git_folder(str(folder)))
        )

    def _check_git_writer(self, name: str, pid: int) -> None:
        """The outermost git command that we know answers for those that it starts, such as its hooks'."""
        commands = list(self._git_commands(pid))
        for _, words in reversed(commands):
            action = git_action(split_options(words)[1], lambda path: os.path.lexists(f"/proc/{pid}/cwd/{path}"))
            if action.kind == "history" and not (self._grant.history or "--auto" in words):
                text = shlex.join(["git", *split_options(words)[1]])
                if not self._approve(text, action.danger):
                    raise Forbidden(f"`{text}` needs the user's approval, and changed nothing")
            if action.kind != "opaque":
                return
        if not any(own for own, _ in commands):
            raise ToolError(f"only git may change {name}")

    def _git_commands(self, writer: int) -> Iterator[tuple[bool, list[str]]]:
        """The arguments of each git among the writer and its ancestors, and whether it is the writer itself."""
        pid = writer
        with suppress(OSError):
            while os.readlink(f"/proc/{pid}/ns/mnt") == os.readlink(f"/proc/{writer}/ns/mnt"):
                program = Path(os.readlink(f"/proc/{pid}/exe"))
                if program.name in ("git", "git-lfs") and self._layout.at(program) == "read":
                    first, *words = _command_line(pid) or [""]
                    yield pid == writer, [*re.findall(r"git-([\w-]+)$", first), *words]
                pid = status_number(pid, "PPid")

    def _git_folder(self, path: str) -> str:
        known = [str(folder) for folder in self._layout.repositories if within(path, folder)]
        before, marker, _ = f"{path}/".partition("/.git/")
        return before + "/.git" if marker else min(known, default="")

    def _is_writable(self, path: Path) -> bool:
        return self._layout.at(path) == "write"

    def _name(self, path: str) -> str:
        return self._policy.places.name(Path(path))


def _command_line(pid: int) -> list[str]:
    return os.fsdecode(Path(f"/proc/{pid}/cmdline").read_bytes()).split("\0")[:-1]


def _subcommand(words: list[str]) -> str:
    return next(iter(split_options(words)[1]), "")
