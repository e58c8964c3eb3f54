"""How the working files differ from a commit, or one commit from another. It blocks."""

import os
import shlex
import stat
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from agent.text import one_line, visible
from harness.changes.blobs import Blobs
from harness.changes.diffs import SCOPES, ChangeScope
from harness.changes.versions import DIFFED_BYTES, Disk, FileChange, Version
from harness.changes.worktree import Worktree
from harness.errors import UserError
from harness.project import Checkout
from harness.repo.config import drivers_in_use, without_drivers
from harness.repo.git import git, git_line, load_blobs, repository_top

SUBMODULE = 0o160000
TRUNKS = ("main", "master", "trunk", "develop")
REMOTES = ("origin", "upstream")

Files = dict[bytes, Version | None]  # by name in the repository


class Span(NamedTuple):
    top: Path
    title: str
    start: str = "HEAD"
    end: str = ""  # a commit, or else the working files


def span_of(checkout: Checkout, scope: ChangeScope) -> Span:
    """One revision counts from where HEAD parted from it, so that what others have added there is no change here."""
    if not (top := repository_top(checkout.root)):
        raise UserError(f"This folder is not in a git repository. The scopes here are {' and '.join(SCOPES[:2])}.")
    if scope == "uncommitted":
        return Span(top, "Everything uncommitted")
    if scope == "branch":
        trunk = _trunk(checkout, top)
        start = _parting(top, trunk, "HEAD")
        return Span(top, f"The branch since it left {trunk} at {start[:8]}", start)
    first, dots, last = scope.partition("..." if "..." in scope else "..")
    if not dots:
        start = _parting(top, scope, "HEAD")
        parted = "" if start == _commit(top, scope) else " this branch left"
        return Span(top, f"Everything since{parted} {scope} at {start[:8]}", start)
    first, last = first or "HEAD", last or "HEAD"
    start = _commit(top, first) if dots == ".." else _parting(top, first, last)
    return Span(top, f"The commits {scope}", start, _commit(top, last))


def changes_in(span: Span, blobs: Blobs, only: bytes = b"") -> list[FileChange]:
    """Both sides' bytes are put in `blobs`. With `only`, the one path as a checkout would write it."""
    top = span.top
    older, newer = _between(top, span.start, span.end or "HEAD", only) if span.start != "HEAD" else ({}, {})
    older, newer = (older, newer) if span.end else (_at_head(top, only) | older, {})
    loaded = load_blobs(top, {version.blob for version in (*older.values(), *newer.values()) if version})
    disk, changes = Disk(blobs), []
    for name, version in sorted(older.items()):
        path, now = os.path.join(os.fsencode(top), name), newer.get(name)
        if not span.end:
            now = seen.version if (seen := disk.look(path, most_bytes=None if only else DIFFED_BYTES)) else None
        elif now and now.blob in loaded:
            now = Version(now.mode, blobs.add(loaded[now.blob]))
        if version and version.blob in loaded:
            data = _as_checked_out(span, name) if only else loaded[version.blob]
            changes.append(FileChange(path, Version(_mode(version.mode, now), blobs.add(data)), now))
        elif version:
            changes.append(FileChange(path, Version(version.mode, unsaved="not in this partial clone"), now))
        elif not (now and now.is_folder):  # a folder here is another repository
            changes.append(FileChange(path, None, now))
    return [change for change in (*changes, *_submodule_changes(span, only)) if change.is_real]


def _submodule_changes(span: Span, only: bytes) -> Iterator[FileChange]:
    """Each has a row with no text, which cannot be reverted."""
    if not (top := span.top).joinpath(".gitmodules").exists():
        return
    options = ("--raw", "-z", "--no-renames", "--ignore-submodules=dirty", *filter(None, (span.start, span.end)))
    listed = git(top, *without_drivers(top), "--literal-pathspecs", "diff", *options, "--", only or b".", fine=(0, 128))
    words = listed.split(b"\0")
    for about, name in zip(words[:-1:2], words[1::2], strict=True):
        modes, commits = [int(mode, 8) for mode in about[1:].split()[:2]], about.split()[2:4]
        if {*modes} <= {0, SUBMODULE}:
            versions = (Version(stat.S_IFREG, "", "a submodule's commit", commit) for commit in commits)
            sides = (version if mode else None for mode, version in zip(modes, versions, strict=True))
            yield FileChange(os.path.join(os.fsencode(top), name), next(sides), next(sides))


def _commit(top: Path, revision: str) -> str:
    ask = ("rev-parse", "--verify", "--quiet", "--end-of-options", f"{revision}^{{commit}}")
    if not (revision.isprintable() and (found := git_line(top, *ask, fine=(0, 1, 128))).isalnum()):
        raise UserError(f"Git has no commit {one_line(visible(revision))}. Give {', '.join(SCOPES)} or a revision.")
    return found


def _parting(top: Path, one: str, other: str) -> str:
    if not (base := git_line(top, "merge-base", _commit(top, one), _commit(top, other), fine=(0, 1))):
        raise UserError(f"{one} and {other} share no commit that this clone has. {one}..{other} compares them.")
    return base


def _trunk(checkout: Checkout, top: Path) -> str:
    """Where a worktree of ours merges to. Otherwise the nearest main line or, on one of those, its remote's."""
    worktree = Worktree.holding(checkout.project, top)
    if worktree and worktree.origin and (target := Checkout.at(worktree.target).branch):
        return target
    names = [checkout.branch] if checkout.branch in TRUNKS else ["HEAD", *TRUNKS]
    refs = [f"refs/remotes/{remote}/{name}" for remote in REMOTES for name in names]
    refs += [f"refs/heads/{name}" for name in names if name != checkout.branch]
    shown = "--format=%(if)%(symref)%(then)%(symref:short)%(else)%(refname:short)%(end)"
    if not (found := dict.fromkeys(git_line(top, "for-each-ref", shown, *refs).split())):
        lack = f"{checkout.branch} is on no remote" if checkout.branch in TRUNKS else "There is no main branch"
        raise UserError(f"{lack}, so `branch` has nothing to compare with. Give a revision, such as HEAD~3.")
    return min(found, key=lambda name: int(git_line(top, "rev-list", "--count", f"{name}..HEAD", "--")))


def _between(top: Path, start: str, end: str, only: bytes) -> tuple[Files, Files]:
    options = ("-r", "-z", "--no-renames", "--ignore-submodules=all")
    words = git(top, "--literal-pathspecs", "diff-tree", *options, start, end, "--", only or b".").split(b"\0")
    rows = {name: about[1:].split() for about, name in zip(words[:-1:2], words[1::2], strict=True)}
    older, newer = ({name: _version(row[side], row[side + 2]) for name, row in rows.items()} for side in (0, 1))
    return older, newer


def _version(mode: bytes, blob: bytes) -> Version | None:
    return Version(int(mode, 8), blob.decode()) if int(mode, 8) not in (0, SUBMODULE) else None


def _at_head(top: Path, only: bytes) -> Files:
    """The files that are not as HEAD has them."""
    options = ("--porcelain=v2", "-z", "--untracked-files=all", "--no-renames", "--ignore-submodules=all")
    status = git(top, *without_drivers(top), "--literal-pathspecs", "status", *options, "--", only or b".")
    committed: Files = {}
    for line in status.split(b"\0")[:-1]:
        if line.startswith(b"? "):
            committed.setdefault(line[2:].rstrip(b"/"), None)
        elif line[:2] in (b"1 ", b"u "):
            fields = line.split(b" ", 8 if line.startswith(b"1") else 10)
            mode, blob = (fields[3], fields[6]) if line.startswith(b"1") else (fields[4], fields[8])
            committed[fields[-1]] = _version(mode, blob)
    return committed


def _as_checked_out(span: Span, name: bytes) -> bytes:
    top, source = span.top, "" if span.start == "HEAD" else f" --source {span.start[:12]}"
    if commands := drivers_in_use(top, os.fsdecode(name)):
        raise UserError(
            f"Not reverted: git would run `{commands[0]}` outside the sandbox, and the agent may have changed what "
            f"that does. If you trust it: git restore{source} -- {shlex.quote(os.fsdecode(name))}"
        )
    return git(top, *without_drivers(top), "cat-file", "--filters", f"{span.start}:".encode() + name)


def _mode(committed: int, now: Version | None) -> int:
    """Git knows only a file's kind, and whether its owner may run it."""
    known = 0o170000 | stat.S_IXUSR
    if stat.S_ISLNK(committed):
        return committed | 0o777
    return now.mode if now and now.mode & known == committed & known else committed
