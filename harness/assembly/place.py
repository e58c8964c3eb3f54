"""Where a session opens: in the folder that it was started in, where it ran before, or in a worktree of its own."""

import contextlib
import os
from pathlib import Path
from typing import NamedTuple

from harness.changes.worktree import Worktree
from harness.errors import UserError
from harness.events import Listener, Option, Question, Waiting
from harness.log.sessions import find_session, root_of, session_folders
from harness.paths import real, write_private
from harness.project import Checkout, Project
from harness.repo.presence import open_sessions
from harness.settings.load import in_worktree, overlaid
from harness.settings.schema import Settings
from tools.encoding import decode_text

MERGED_FILES = ("memory.md", "prompts.jsonl")


class Location(NamedTuple):
    origin: Checkout  # the user's, whose configuration holds
    worktree: Worktree | None = None
    saved: Path | None = None  # the session to go on with

    @property
    def checkout(self) -> Checkout:
        origin, worktree = self.origin, self.worktree
        if worktree is None:
            return origin
        return Checkout(worktree.top / origin.root.relative_to(origin.top), worktree.top, origin.project)


def find_place(folder: Path, worktree: str | None, resume: str | None, fork: bool) -> Location:
    """`worktree` is a name, or "" for any. `resume` is an id, or "" for the latest."""
    here = Checkout.at(folder)
    asked = None if worktree is None else Worktree(here.project, worktree)
    if resume is None:
        return Location(here, asked) if asked else _place_of(here.root, here.project)
    saved = find_session(here.project, resume) if resume else _latest(here, worktree, fork)
    before = _place_of(root_of(saved) or here.root, here.project)
    if asked and not (before.worktree and (not worktree or before.worktree.top == asked.top)):
        if not fork:
            raise UserError(f"Session {saved.name} did not run in that worktree. Add --fork to go on there in a copy.")
        return Location(here, asked, saved)
    usable = before.origin.project == here.project and (before.worktree or before.origin.root.is_dir())
    return (before if usable else _place_of(here.root, here.project))._replace(saved=saved)


async def avoid_other_sessions(place: Location, frontend: Listener, warnings: list[str], beside: bool) -> Location:
    """Two sessions in one checkout edit the same files."""
    top = place.checkout.top
    others = [each.id for each in open_sessions() if each.top == top and (beside or each.process != os.getpid())]
    if not others:
        return place
    said = f"Session {others[0]} is open in this checkout too, and both would change the same files."
    can_move = not (place.worktree or place.saved or beside) and os.path.exists(top / ".git")
    if not (can_move and frontend.interactive):
        warnings.append(said + (" --worktree gives a session its own." if can_move else ""))
        return place
    options = (
        Option("here", "Work here", kind="no"),
        Option("worktree", "Use a new worktree", "its own branch, from the last commit"),
    )
    answer = await frontend.ask(Question("Another session is open here", options, said))
    return Location(place.origin, Worktree(place.origin.project, "")) if answer and answer.key == "worktree" else place


async def prepare(place: Location, settings: Settings, frontend: Listener, warnings: list[str]) -> str:
    """Make the worktree if it is not there. Returns what to tell the user."""
    if not (worktree := place.worktree):
        return ""
    new = worktree.origin is None
    start = " It starts from the last commit, without your uncommitted changes." if new else ""
    if new:
        frontend.emit(Waiting(f"Setting up the worktree {worktree.name}"))
        if await worktree.make(place.origin, settings):
            missing = f"{worktree.top} was missing, and is made again from what git had."
            warnings.append(f"{missing} If you moved it, copy your uncommitted files back from there.")
            start = ""
    place.checkout.root.mkdir(parents=True, exist_ok=True)
    return f"Working in {worktree.top}, on the branch {worktree.branch}.{start}"


def carried_over(settings: Settings, started_in: Path, place: Location, warnings: list[str]) -> Settings:
    """The settings with their paths right for a session that opens somewhere else."""
    checkout = place.checkout
    if not place.worktree and checkout.root == real(started_in):
        return settings
    if not place.worktree:
        warnings.append(f"This session goes on in {checkout.root}, where it began.")
    base = place.origin.root if place.worktree else started_in
    added = [str(real(base / os.path.expanduser(name))) for name in settings.add_dirs]
    return overlaid(in_worktree(settings, place.origin, checkout), {"add_dirs": added})


def adopt_format_1(checkout: Checkout) -> None:
    """The memory and the prompts that were kept for a subfolder or a worktree join the project's."""
    for folder in {Project(each).folder for each in checkout.folders} - {checkout.project.folder}:
        for name in MERGED_FILES:
            old, new = folder / name, checkout.project.folder / name
            with contextlib.suppress(OSError):
                texts = [old.read_bytes(), *([new.read_bytes()] if new.exists() else [])]
                write_private(new, "".join(decode_text(text).rstrip("\n") + "\n" for text in texts))
                old.rename(folder / f"{name}.merged")


def _place_of(root: Path, project: Project) -> Location:
    if worktree := Worktree.holding(project, root):
        target = worktree.target
        return Location(Checkout(target / root.relative_to(worktree.top), target, project), worktree)
    return Location(Checkout.at(root))


def _latest(here: Checkout, worktree: str | None, fork: bool) -> Path:
    """Of those that work in this very folder, or in the worktree that is named. Any other would change other files."""
    wanted = Worktree(here.project, worktree).top if worktree else None
    folders = session_folders(here.project)
    for folder in folders:
        place = _place_of(root_of(folder) or here.root, here.project)
        if worktree is None or fork:
            fits = place.checkout.root == here.root
        else:
            fits = bool(place.worktree and (place.worktree.top == wanted if wanted else place.origin.root == here.root))
        if fits:
            return folder
    where = here.root if worktree is None or fork else f"the worktree {worktree}" if worktree else "a worktree"
    latest = f" The repository's latest works in {root_of(folders[0])}: --resume {folders[0].name}." if folders else ""
    raise UserError(f"There is no saved session for {where}.{latest}")
