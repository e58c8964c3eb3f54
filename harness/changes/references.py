"""What commands did to a repository's HEAD, branches, tags, stash and index, and putting that back. It blocks."""

import contextlib
import os
from collections.abc import Iterable, Sequence
from pathlib import Path

from msgspec import Struct

from harness.repo.git import GitError, git, git_folders, load_blobs

HEAD, STASH, OPERATION = b"HEAD", b"refs/stash", b"operation"
OPERATIONS = {
    "rebase-merge": b"rebase",
    "rebase-apply": b"rebase",
    "MERGE_HEAD": b"merge",
    "CHERRY_PICK_HEAD": b"cherry-pick",
    "REVERT_HEAD": b"revert",
}
MOST_COMMITS = 1_000  # of one command, checked for having been pushed
MESSAGE = "plimsoll: undo"  # in the reflog

Moves = dict[bytes, tuple[bytes, bytes]]  # a name's value before and after; empty where it did not exist


class GitState(Struct, frozen=True, array_like=True):
    # HEAD is its branch, if any, a space and its commit. The stash is a line an entry, with its commit and message.
    references: dict[bytes, bytes]
    remotes: dict[bytes, bytes]
    index: bytes  # as `git ls-files --stage -z` lists it


class GitChange(Struct, frozen=True, array_like=True):
    top: bytes
    references: Moves
    index: Moves  # by path
    commits: tuple[bytes, ...] = ()  # that the moves added, and that had not come from a remote

    @property
    def folder(self) -> Path:
        return Path(os.fsdecode(self.top))


class Blocked(Exception):
    """Why a repository cannot be put back."""


def read_git_state(top: Path) -> GitState:
    listed = git(top, "for-each-ref", "--format=%(refname) %(objectname)", "refs/heads", "refs/tags", "refs/remotes",
                 STASH)  # fmt: skip
    every = {name: value for name, _, value in (line.partition(b" ") for line in listed.splitlines())}
    remotes = {name: every.pop(name) for name in list(every) if name.startswith(b"refs/remotes/")}
    branch = git(top, "symbolic-ref", "--quiet", HEAD, fine=(0, 1)).strip()
    every[HEAD] = branch + b" " + (every.get(branch, b"") if branch else git(top, "rev-parse", HEAD).strip())
    if STASH in every:
        every[STASH] = git(top, "log", "--walk-reflogs", "--format=%H %gs", STASH, "--")
    own = git_folders(top / ".git")[:1]
    marks = (name for marker, name in OPERATIONS.items() for folder in own if (folder / marker).exists())
    return GitState(every | {OPERATION: next(marks, b"")}, remotes, git(top, "ls-files", "--stage", "-z"))


def touched_at(top: Path) -> int:
    """When git last replaced a file that the state comes from: it does so by a rename, which marks the folder."""
    folders = git_folders(top / ".git")
    nested = (name for folder in folders for tree in ("refs", "reftable") for name, _, _ in os.walk(folder / tree))
    times = [0]
    for name in (*map(str, folders), *nested):
        with contextlib.suppress(OSError):
            times.append(os.stat(name).st_mtime_ns)
    return max(times)


def change_since(top: Path, before: GitState, *, references: bool = True) -> GitChange | None:
    """Without `references`, only the index counts."""
    after = read_git_state(top)
    moves = _moves(before.references, after.references) if references else {}
    index = _moves(_entries(before.index), _entries(after.index)) if before.index != after.index else {}
    tips = [new for name, (_, new) in moves.items() if name.startswith(b"refs/heads/") and new]
    tips += [moves[HEAD][1].partition(b" ")[2]] if HEAD in moves else []
    fetched = [new for name, (_, new) in _moves(before.remotes, after.remotes).items() if not _was_pushed(top, name)]
    starts = [old for name, (old, _) in moves.items() if name.startswith(b"refs/heads/") and old]
    known = [*before.remotes.values(), *fetched, *(starts or _tips(before))]
    commits = _commits(top, tips, known, f"--max-count={MOST_COMMITS}") if any(tips) else []
    return GitChange(os.fsencode(top), moves, index, tuple(commits)) if moves or index else None


def plan_return(changes: Sequence[GitChange]) -> GitChange:
    """The moves that take back one repository's changes from where it is now. Raises Blocked."""
    top = changes[0].folder
    try:
        now, commits = read_git_state(top), {commit for change in changes for commit in change.commits}
        if commits and not commits <= {*_commits(top, commits, [], "--not", "--remotes")}:
            raise Blocked("its commits have been pushed")
    except GitError as error:
        raise Blocked(str(error)) from error
    entries = _entries(now.index) if any(change.index for change in changes) else {}
    references, index = dict(now.references), dict(entries)
    for change in reversed(changes):
        for name, (before, after) in change.references.items():
            if references.get(name, b"") not in (before, after):
                raise Blocked(f"{_named(name)} has moved since")
            references[name] = before
        index |= {path: before for path, (before, after) in change.index.items() if index.get(path, b"") == after}
    branch, _, commit = references[HEAD].partition(b" ")
    if branch and references.get(branch, b"") != commit:
        raise Blocked(f"{_named(branch)} has moved since")
    moves = _moves(now.references, references)
    if OPERATION in moves and (operation := references[OPERATION].decode()):
        raise Blocked(f"a {operation} that was under way cannot be taken up again")
    return GitChange(changes[0].top, moves, _moves(entries, index))


def carry_out_return(change: GitChange) -> None:
    """Raises GitError. The working files are left alone."""
    top, moves = change.folder, dict(change.references)
    head, stash, operation = (moves.pop(name, None) for name in (HEAD, STASH, OPERATION))
    if change.index:  # first, since a lock on it is the likeliest failure
        nothing = b"0" * len(next(filter(None, next(iter(change.index.values())))).split()[1])
        entries = (b"0 %s\t%s\0%s" % (nothing, path, wanted) for path, (_, wanted) in change.index.items())
        git(top, "update-index", "-z", "--index-info", given=b"".join(entries))
    if moves:
        updates = (b"update %s %s %s\n" % (name, wanted, now) for name, (now, wanted) in moves.items())
        git(top, "update-ref", "-m", MESSAGE, "--stdin", given=b"".join(updates))
    if head:
        branch, _, commit = head[1].partition(b" ")
        if not branch:
            git(top, "update-ref", "-m", MESSAGE, "--no-deref", HEAD, commit)
        elif branch != head[0].partition(b" ")[0]:
            git(top, "symbolic-ref", "-m", MESSAGE, HEAD, branch)
    if stash:
        _set_stash(top, stash[0].splitlines(), stash[1].splitlines())
    if operation:
        git(top, operation[0], "--quit")


def described(change: GitChange) -> str:
    """The moves, in a line."""
    phrases = []
    for name, (now, wanted) in change.references.items():
        if name == HEAD:
            branch, _, commit = wanted.partition(b" ")
            if not branch or branch != now.partition(b" ")[0]:
                phrases.append(f"HEAD to {_named(branch) or commit[:8].decode()}")
        elif name == STASH:
            phrases.append(f"the stash from {len(now.splitlines())} entries to {len(wanted.splitlines())}")
        elif name == OPERATION:
            phrases.append(f"the {now.decode()} given up")
        else:
            phrases.append(f"{_named(name)} to {wanted[:8].decode()}" if wanted else f"{_named(name)} deleted")
    return ", ".join([*phrases, *(["what is staged"] if change.index else [])])


def _moves(before: dict[bytes, bytes], after: dict[bytes, bytes]) -> Moves:
    pairs = {name: (before.get(name, b""), after.get(name, b"")) for name in before | after}
    return {name: pair for name, pair in pairs.items() if pair[0] != pair[1]}


def _entries(index: bytes) -> dict[bytes, bytes]:
    """A path in conflict has several."""
    entries: dict[bytes, bytes] = {}
    for entry in index.split(b"\0")[:-1]:
        path = entry.partition(b"\t")[2]
        entries[path] = entries.get(path, b"") + entry + b"\0"
    return entries


def _tips(state: GitState) -> list[bytes]:
    return [value.rpartition(b" ")[2] for name, value in state.references.items() if name not in (STASH, OPERATION)]


def _commits(top: Path, tips: Iterable[bytes], known: Iterable[bytes], *options: str) -> list[bytes]:
    lines = [*filter(None, tips), *(b"^" + commit for commit in known if commit)]
    return git(top, "rev-list", "--stdin", *options, given=b"\n".join(lines) + b"\n").split()


def _was_pushed(top: Path, remote: bytes) -> bool:
    latest = git(top, "log", "--walk-reflogs", "--max-count=1", "--format=%gs", remote, "--", fine=(0, 128))
    return latest.startswith(b"update by push")


def _set_stash(top: Path, now: list[bytes], wanted: list[bytes]) -> None:
    """Both lists have the newest entry first, and only the top of a stash can be added to."""
    while now and wanted and now[-1] == wanted[-1]:
        del now[-1], wanted[-1]
    for entry in wanted:  # git may have pruned one that was dropped, and then nothing more must be lost
        if not load_blobs(top, [commit_id := entry.partition(b" ")[0].decode()]):
            raise GitError(f"git has pruned the stash entry {commit_id[:8]}; `except .git` takes back only the files")
    for _ in now:
        git(top, "stash", "drop", "--quiet")
    for entry in reversed(wanted):
        commit, _, message = entry.partition(b" ")
        git(top, "stash", "store", "--message", message, commit)


def _named(name: bytes) -> str:
    if name in (STASH, OPERATION):
        return "the stash" if name == STASH else "the merge or rebase"
    return name.decode(errors="replace").replace("refs/heads/", "branch ", 1).replace("refs/tags/", "tag ", 1)
