"""A subagent's worktree: a copy of its parent's present files, which remembers how each one began.

Git lists the files but does not copy them, so that no filter or line-end setting changes a byte, and nothing that the
user has not committed enters their repository.
"""

import contextlib
import os
import shlex
import shutil
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import NamedTuple

from harness.changes.ignored import bring_ignored
from harness.changes.merging import Alteration, Content, content_of
from harness.changes.worktree_git import git, head_of, names_in
from harness.paths import private_dir
from harness.project import Checkout, Project
from harness.repo.git import blob_id
from harness.repo.presence import open_sessions
from tools.threads import perform, stop_if_cancelled


class Original(NamedTuple):
    content: Content  # without its data if the repository has that
    blob: str


class WorkingCopy:
    def __init__(self, source: Checkout, name: str) -> None:
        top = source.project.worktrees / f"{name}.{os.urandom(2).hex()}.{os.getpid()}"  # a task's has no dots
        self.source = source
        self.checkout = Checkout(top / source.root.relative_to(source.top), top, source.project)
        self._top, self._originals = top, dict[str, Original]()
        self._stored: set[str] = set()

    async def make(self, ignored: Sequence[str]) -> None:
        source, top = self.source.top, self._top
        head = await head_of(source)
        private_dir(top.parent)
        await git(source, "worktree", "add", "--quiet", "--detach", "--no-checkout", str(top), head)
        await git(top, "read-tree", head)
        self._stored = {row.split()[2] for row in names_in(await git(source, "ls-tree", "-rz", head))}
        names = await _files(source, "--cached")
        await perform(lambda: self._copy(names))
        await bring_ignored(source, top, ignored)
        self.checkout.root.mkdir(parents=True, exist_ok=True)

    async def edits(self, written: Iterable[str] = ()) -> dict[str, Alteration]:
        """By name from the top. Of ignored files, only those in `written` count."""
        # With no index every file is "other", even in a submodule's folder, which is no repository here.
        present = await _files(self._top, index=f"{self._top}.no-index")
        changed = await perform(lambda: self._changed(sorted({*self._originals, *present, *written})))
        return {name: Alteration(await self._original(name), now) for name, now in changed.items()}

    async def start_afresh(self) -> None:
        """What has changed so far is not the subagent's work."""
        for name, edit in (await self.edits()).items():
            self._originals.pop(name, None)
            if edit.after:
                self._remember(name, edit.after)

    async def remove(self) -> None:
        await perform(lambda: shutil.rmtree(self._top, ignore_errors=True))
        await git(self.source.top, "worktree", "remove", "--force", str(self._top), ok=(0, 128))

    def _copy(self, names: list[str]) -> None:
        for name in names:
            stop_if_cancelled()
            with contextlib.suppress(FileNotFoundError, PermissionError):
                if content := content_of(self.source.top / name):
                    (path := self._top / name).parent.mkdir(parents=True, exist_ok=True)
                    if content.kind == "link":
                        path.symlink_to(os.fsdecode(content.data))
                    else:
                        path.write_bytes(content.data)
                        shutil.copystat(self.source.top / name, path)
                    self._remember(name, content)

    def _remember(self, name: str, content: Content) -> None:
        blob = blob_id(content.data)
        self._originals[name] = Original(content._replace(data=b"") if blob in self._stored else content, blob)

    def _changed(self, names: list[str]) -> dict[str, Content | None]:
        changed = {}
        for name in names:
            stop_if_cancelled()
            now, was = content_of(self._top / name), self._originals.get(name)
            if (now and (now.kind, blob_id(now.data))) != (was and (was.content.kind, was.blob)):
                changed[name] = now
        return changed

    async def _original(self, name: str) -> Content | None:
        if (was := self._originals.get(name)) and was.blob in self._stored:
            return was.content._replace(data=await git(self.source.top, "cat-file", "blob", was.blob))
        return was.content if was else None


def abandoned_copies(project: Project) -> list[str]:
    """A warning for each one that outlived its process. It may hold work, so only the user removes it."""
    copies = [path for path in project.worktrees.glob("*.*.*") if path.is_dir()]
    running = {f".{each.process}" for each in open_sessions()} if copies else set()
    return [
        f"A subagent's worktree was left behind, and may hold work. To delete it: git worktree remove --force {name}"
        for name in (shlex.quote(str(path)) for path in copies if path.suffix not in running)
    ]


async def _files(top: Path, *options: str, index: str = "") -> list[str]:
    """All that git does not ignore, and the same of each repository inside."""
    env = {"GIT_INDEX_FILE": index} if index else {}
    names = []
    for name in names_in(await git(top, "ls-files", "-z", "--others", "--exclude-standard", *options, env=env)):
        inner = top / name
        if os.path.exists(f"{inner}/.git") and not inner.is_symlink():
            names += [os.path.join(name, each) for each in await _files(inner, "--cached")]
        else:
            names.append(name)
    return list(dict.fromkeys(names))
