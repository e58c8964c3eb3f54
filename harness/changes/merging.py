"""A three-way merge of whole files, on their exact bytes. It changes all of them or none."""

import contextlib
import os
import stat
import tempfile
from pathlib import Path
from typing import Literal, NamedTuple

from harness.changes.worktree_git import git
from harness.paths import real
from harness.repo.git import GitError
from tools.saving import save

EXECUTABLE = 0o111


class Content(NamedTuple):
    kind: Literal["file", "program", "link"]
    data: bytes


class Alteration(NamedTuple):
    """None is no file."""

    before: Content | None
    after: Content | None


def content_of(path: Path) -> Content | None:
    """Never through a link, which could lead to a file that the agent may not read."""
    if real(path.parent) != path.parent:
        return None
    if path.is_symlink():
        return Content("link", os.fsencode(os.readlink(path)))
    if not path.is_file():
        return None
    return Content("program" if path.stat().st_mode & stat.S_IXUSR else "file", path.read_bytes())


def put(path: Path, content: Content | None) -> None:
    if content is None or content.kind == "link" or path.is_symlink():
        path.unlink(missing_ok=True)
    if content and content.kind == "link":
        path.parent.mkdir(parents=True, exist_ok=True)
        path.symlink_to(os.fsdecode(content.data))
    elif content:
        save(path, [content.data], path.stat() if path.exists() else None)
        mode = stat.S_IMODE(path.stat().st_mode)
        if bool(mode & stat.S_IXUSR) != (content.kind == "program"):
            path.chmod(mode | (mode >> 2 & EXECUTABLE) if content.kind == "program" else mode & ~EXECUTABLE)


async def plan_merge(top: Path, edits: dict[str, Alteration]) -> tuple[dict[str, Alteration], list[str]]:
    """What brings `edits` into the files under `top` as they are now, and the names that conflict."""
    plan, conflicts = {}, []
    for name, edit in edits.items():
        path = top / name
        ours = content_of(path)
        if ours == edit.after:
            continue
        folder = next(parent for parent in path.parents if os.path.lexists(parent))
        if ours is None and (os.path.lexists(path) or real(folder) != folder or not folder.is_dir()):
            conflicts.append(name)
        elif ours == edit.before:
            plan[name] = edit
        elif ours and edit.before and edit.after and (merged := await _merged(ours, edit.before, edit.after)):
            plan[name] = Alteration(ours, merged)
        else:
            conflicts.append(name)
    return plan, conflicts


def carry_out(top: Path, plan: dict[str, Alteration]) -> None:
    """Raises OSError, with every file as it was, if one cannot be written or has changed since the plan."""
    with contextlib.ExitStack() as undo:
        for name, edit in plan.items():
            if content_of(top / name) != edit.before:
                raise OSError(f"{name} changed during the merge")
            put(top / name, edit.after)
            undo.callback(put, top / name, edit.before)
        undo.pop_all()
    for name in (name for name, edit in plan.items() if edit.after is None):
        with contextlib.suppress(OSError):  # as git does, remove the folders that this emptied
            for folder in Path(name).parents[:-1]:
                (top / folder).rmdir()


async def patch_of(edits: dict[str, Alteration]) -> bytes:
    """For `git apply` at the top of the repository."""
    with tempfile.TemporaryDirectory() as scratch:
        for index, side in enumerate("ab"):
            (folder := Path(scratch, side)).mkdir()
            for name, edit in edits.items():
                if content := edit[index]:
                    put(folder / name, content)
        options = ("--no-index", "--binary", "--no-prefix", "--no-renames", "--no-ext-diff", "--no-textconv")
        plain = {"GIT_CONFIG_GLOBAL": os.devnull, "GIT_CONFIG_NOSYSTEM": "1"}
        return await git(Path(scratch), "diff", *options, "a", "b", env=plain, ok=(0, 1))


async def _merged(ours: Content, base: Content, theirs: Content) -> Content | None:
    sides = {"ours": ours, "base": base, "theirs": theirs}
    if any(side.kind == "link" for side in sides.values()):
        return None
    kind = theirs.kind if ours.kind == base.kind else ours.kind
    if base.data in (ours.data, theirs.data):
        return Content(kind, theirs.data if ours.data == base.data else ours.data)
    with tempfile.TemporaryDirectory() as scratch, contextlib.suppress(GitError):  # they overlap, or are not text
        for name, side in sides.items():
            Path(scratch, name).write_bytes(side.data)
        return Content(kind, await git(Path(scratch), "merge-file", "--stdout", *sides))
    return None
