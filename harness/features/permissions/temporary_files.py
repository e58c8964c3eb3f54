"""The sandbox has its own /tmp. This brings out what the user asked to have there, and says where the rest is."""

import os
import re
import shlex
import shutil
import stat
from collections.abc import Iterator, Sequence
from functools import partial
from pathlib import Path

from agent.tool import ToolError
from harness.paths import real
from harness.policy.actions import Part, writes_git
from harness.sandbox.sandbox import Sandbox
from harness.session.session import Session
from tools.stamps import stamp_at
from tools.threads import complete

_PATH = re.compile(
    r"""(?<=`)/[^`\n]+(?=`)|(?<=")/[^"\n]+(?=")|(?<=')/[^'\n]+(?=')|(?<![\w./~-])/[^\s`"'<>()\[\],;*]+"""
)
_MOST_FILES = 1_000  # in a folder that is brought out


class TemporaryFiles:
    def __init__(self, session: Session, sandbox: Sandbox) -> None:
        self._session, self._sandbox = session, sandbox
        self._settled: dict[Path, bytes] = {}  # the version of each that was last brought out or spoken of
        self._copies: dict[Path, bytes] = {}  # and each copy as we left it

    async def after_turn(self) -> None:
        """Only the user's words have a file copied, or the model could plant one that a program of theirs loads."""
        session = self._session
        if not self._sandbox.own_folders:
            return
        branch = session.history.branch
        wanted = dict(self._named("\n".join(item.message.text for item in branch.said)))
        answer = [item.message.text for item in branch.items[-1:] if item.message.role == "assistant"]
        for path, own in (dict(self._named("".join(answer))) | wanted).items():
            if await complete(partial(self._is_left_inside, path, own, path in wanted)):
                said = f"{path} is in the sandbox's own temporary folder. It is at {own} until the session ends."
                way = shlex.join(["cp", "-Ri", str(own), f"{path.parent}/"])
                session.notice(f"{said} To take it: {way}", "warning", "sandbox")
                session.note(f"Sandbox: {said} The user has been told.")

    def _is_left_inside(self, path: Path, own: Path, is_wanted: bool) -> bool:
        """False too if nothing has changed since the last look."""
        files = _files_in(own)
        if not files or self._settled.get(path) == (version := stamp_at(*files)):
            return False
        self._settled[path] = version
        return not (is_wanted and self._bring_out(files, own, path))

    def _named(self, text: str) -> Iterator[tuple[Path, Path]]:
        for word in _PATH.findall(text):
            path = Path(os.path.normpath(word.rstrip(".:!?")))
            if (own := self._sandbox.own_name(path)) and real(own) == own and os.path.exists(own):
                yield path, own

    def _bring_out(self, files: Sequence[Path], own: Path, path: Path) -> bool:
        """It replaces no file but an earlier copy that the user has not changed, and brings out all or nothing."""
        targets = {path / file.relative_to(own): file for file in files}
        if len(files) > _MOST_FILES or any(real(each) != each for each in (*files, *targets)):
            return False
        if any(os.path.lexists(target) and self._copies.get(target) != stamp_at(target) for target in targets):
            return False
        try:
            for target, file in targets.items():
                for folder, model in reversed(list(zip(target.parents, file.parents, strict=False))):
                    if not folder.is_dir():
                        folder.mkdir(_permissions(model) | stat.S_IRWXU)
                with open(file, "rb", opener=_unless_link) as source:
                    if os.fstat(source.fileno()).st_ino != os.lstat(file).st_ino or real(file) != file:
                        return False  # a job has put a link on the way to it
                    target.unlink(missing_ok=True)
                    with open(target, "xb", opener=partial(os.open, mode=_permissions(file))) as copy:
                        shutil.copyfileobj(source, copy)
                self._copies[target] = stamp_at(target)
        except OSError:
            return False
        return True


def refuse_own_names(sandbox: Sandbox, parts: Sequence[Part], *, staged: bool) -> None:
    """To a step that runs outside, a name in the sandbox's /tmp would mean another file."""
    written = [path for part in parts for path in part.writes if not writes_git([part])]
    words = (word for part in parts if part.kind == "remote" for word in part.words)
    paths = [Path(word.rpartition("=")[2].removeprefix("@")) for word in words]
    paths += written if not staged and any(part.client for part in parts) else []
    for path in paths:
        if (own := sandbox.own_name(path)) and (os.path.isfile(own) or path in written):
            raise ToolError(f"Not run: a step runs outside the sandbox, where {path} is called {own}. Use that name.")


def _files_in(path: Path) -> list[Path]:
    """Plain files and links, and only one more than can be brought out."""
    found = [path] if path.is_file() else []
    for folder, folders, names in os.walk(path):
        inside = (Path(folder, name) for name in sorted(folders + names))
        found += (file for file in inside if file.is_symlink() or file.is_file())
        if len(found) > _MOST_FILES:
            break
    return found


def _permissions(path: Path) -> int:
    """A program must still run, and a private dump stay private."""
    return path.lstat().st_mode & 0o777


def _unless_link(path: str, flags: int) -> int:
    return os.open(path, flags | os.O_NOFOLLOW | os.O_NONBLOCK)


def install(session: Session, sandbox: Sandbox) -> None:
    session.seams.after_turn.append(TemporaryFiles(session, sandbox).after_turn)
