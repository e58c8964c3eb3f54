"""What commands did to a repository's HEAD, branches, tags, stash and index, and putting that back. It blocks."""

import io
import itertools
import os
import re
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path
from typing import NamedTuple

from msgspec import Struct
from msgspec.structs import replace

from harness.changes.blobs import BlobError, Blobs
from harness.changes.versions import ancestors
from harness.paths import within, worktrees_dir
from harness.repo.config import without_drivers
from harness.repo.folders import git_folders, worktrees
from harness.repo.git import GitError, git

HEAD, STASH, OPERATION, INDEX = b"HEAD", b"refs/stash", b"operation", b"index"
OPERATIONS = {
    "MERGE_HEAD": b"merge",
    "CHERRY_PICK_HEAD": b"cherry-pick",
    "REVERT_HEAD": b"revert",
}
_UNDER_WAY = {"rebase-apply/applying": b"am", "rebase-*/": b"rebase"}  # no command of git's tells of these
MOST_COMMITS = 1_000  # of one command, checked for having been pushed
MESSAGE = "plimsoll: undo"  # in the reflog

Moves = dict[bytes, tuple[bytes, bytes]]  # a name's value before and after; empty where it did not exist


class GitState(Struct, frozen=True, array_like=True):
    # HEAD is its branch, if any, a space and its commit. The stash is a line an entry, with its commit and message.
    references: dict[bytes, bytes]
    remotes: dict[bytes, bytes]
    index: bytes  # as `git ls-files --stage -z` lists it, after an S for what a sparse checkout lacks
    worktrees: dict[bytes, bytes] = {}  # the commit of each but Plimsoll's own
    last_step: bytes = b""  # the newest entry of HEAD's reflog


class GitChange(Struct, frozen=True, array_like=True):
    top: bytes
    references: Moves
    index: Moves  # by path
    commits: tuple[bytes, ...] = ()  # that the moves added, and that had not come from a remote
    objects: str = ""  # a blob with a pack of what an undo left on no ref or unstaged, which git would prune in time
    unregistered: dict[bytes, bytes] = {}  # the worktrees that were removed, each with its commit
    head: bytes = b""  # the commit that the index was last staged on

    @property
    def folder(self) -> Path:
        return Path(os.fsdecode(self.top))


class Step(NamedTuple):
    action: str  # as the reflog names it: mostly the git command that took it
    commit: bytes


class Blocked(Exception):
    """Why a repository cannot be put back."""


def read_git_state(top: Path) -> GitState:
    kinds = ("refs/heads", "refs/tags", "refs/remotes", STASH)
    listed = git(top, "for-each-ref", "--format=%(refname) %(objectname) %(symref)", *kinds).splitlines()
    every = {name: value for name, value, *alias in map(bytes.split, listed) if not alias}  # it follows its target
    remotes = {name: every.pop(name) for name in list(every) if name.startswith(b"refs/remotes/")}
    branch = git(top, "symbolic-ref", "--quiet", HEAD, fine=(0, 1)).strip()
    asked = "".join(f"{name}\n" for name in ("HEAD", *OPERATIONS)).encode()
    head, *marks = git(top, "cat-file", "--batch-check=%(objectname)", given=asked).splitlines()
    every[HEAD] = branch + b" " + (every.get(branch, b"") if branch else head)
    if STASH in every:
        every[STASH] = git(top, "log", "--walk-reflogs", "--format=%H %gs", STASH, "--")
    own = git_folders(top / ".git")[:1]
    operations = [name for pattern, name in _UNDER_WAY.items() for folder in own if any(folder.glob(pattern))]
    operations += (name for name, mark in zip(OPERATIONS.values(), marks, strict=True) if b" " not in mark)
    index = re.sub(rb"\0[^S] ", b"\0", b"\0" + git(top, "ls-files", "--stage", "-t", "-z"))[1:]
    every[OPERATION] = next(iter(operations), b"")
    return GitState(every, remotes, index, _worktree_commits(top), b"".join(_reflog(top, 1)))


def change_between(top: Path, before: GitState, after: GitState, counts: Callable[[bytes], bool]) -> GitChange:
    """`counts` picks among the refs, INDEX and OPERATION."""
    moves = {name: move for name, move in _moves(before.references, after.references).items() if counts(name)}
    staged = counts(INDEX) and before.index != after.index
    index = _moves(_entries(before.index), _entries(after.index)) if staged else {}
    tips = [new for name, (_, new) in moves.items() if name.startswith(b"refs/heads/") and new]
    tips += [moves[HEAD][1].partition(b" ")[2]] if HEAD in moves else []
    fetched = [new for name, (_, new) in _moves(before.remotes, after.remotes).items() if not _was_pushed(top, name)]
    starts = [old for name, (old, _) in moves.items() if name.startswith(b"refs/heads/") and old]
    known = [*before.remotes.values(), *fetched, *(starts or _tips(before.references))]
    commits = _commits(top, tips, known, f"--max-count={MOST_COMMITS}") if any(tips) else []
    gone = {
        path: commit for path, commit in before.worktrees.items() if path not in after.worktrees and counts(OPERATION)
    }
    return GitChange(os.fsencode(top), moves, index, tuple(commits), unregistered=gone, head=_head(after.references))


def steps_between(top: Path, before: GitState, after: GitState, *, stashed: bool) -> list[Step]:
    """Each move of this working tree's HEAD, and each new stash if those count, whoever made them."""
    old, new = (state.references.get(STASH, b"").splitlines() for state in (before, after))
    steps = [Step("commit", entry.split()[0]) for entry in new if stashed and entry not in old]
    entries = _reflog(top, MOST_COMMITS) if before.last_step != after.last_step else []
    at = _head(before.references)
    for entry in reversed(list(itertools.takewhile(before.last_step.__ne__, entries))):
        commit, _, action, *_ = *entry.decode(errors="replace").split(" ", 3), ""
        if commit.encode() != at or action == "checkout:":
            steps.append(Step(action.rstrip(":"), at := commit.encode()))
    return steps


def has_lost_commits(top: Path, before: GitState) -> bool:
    return bool(_missing(top, _tips(before.references)))


def files_between(top: Path, before: GitState, after: GitState) -> list[bytes]:
    """Those that differ between the two commits of HEAD."""
    names = _names_between(top, _head(before.references), _head(after.references))
    return [os.path.join(os.fsencode(top), name) for name in names]


def plan_return(changes: Sequence[GitChange]) -> GitChange:
    """The moves that take back one repository's changes from where it is now. Raises Blocked."""
    top = changes[0].folder
    try:
        now, commits = read_git_state(top), {commit for change in changes for commit in change.commits}
        elsewhere = {row.get("branch"): folder for folder, row in worktrees(top).items() if folder != top}
        if commits and not commits <= {*_commits(top, commits, [], "--not", "--remotes")}:
            raise Blocked("the commits have been pushed")
    except GitError as error:
        raise Blocked(str(error)) from error
    entries = _entries(now.index) if any(change.index for change in changes) else {}
    references, index = dict(now.references), dict(entries)
    for change in reversed(changes):
        # What someone has committed since stays staged, or their next commit would take it back.
        has_moved = change.index and change.head not in (b"", _head(references)) and not _missing(top, [change.head])
        committed = _names_between(top, change.head, _head(references)) if has_moved else ()
        for name, (before, after) in change.references.items():
            if references.get(name, b"") not in (before, after):
                raise Blocked(f"{_named(name)} has changed in the meantime")
            references[name] = before
        for path in change.index.keys() - committed:
            before, after = change.index[path]
            if index.get(path, b"") == after:
                index[path] = before
    branch, _, commit = references[HEAD].partition(b" ")
    if branch and references.get(branch, b"") != commit:
        raise Blocked(f"{_named(branch)} has changed in the meantime")
    moves = _moves(now.references, references)
    for name, rival in _clashes(moves, [name for name, value in references.items() if value]):
        if tip := references[name].decode():
            raise Blocked(f"{_named(name)}, which was at {tip[:12]}, cannot come back beside {_named(rival)}")
    if OPERATION in moves and (operation := references[OPERATION].decode()):
        raise Blocked(f"a {operation} that was under way cannot be taken up again")
    for name in (*moves, *([branch] if HEAD in moves else [])):
        if name and (other := elsewhere.get(os.fsdecode(name))) and name != now.references[HEAD].partition(b" ")[0]:
            raise Blocked(f"{_named(name)} is checked out in {other}")
    return GitChange(changes[0].top, moves, _moves(entries, index), objects=changes[0].objects)


def way_to_commits(changes: Sequence[GitChange], blobs: Blobs) -> str:
    """For changes that cannot be taken back. It hands git the saved commits, and names those that no ref holds."""
    top = changes[0].folder
    tips = _tips({name: before for change in reversed(changes) for name, (before, _) in change.references.items()})
    try:
        if changes[0].objects:
            git(top, "unpack-objects", "-q", given=b"".join(blobs.chunks(changes[0].objects)))
        loose = {*_commits(top, tips, [], "--not", "--all")}.intersection(tips)
    except (GitError, BlobError) as error:
        return f". Its commits cannot be named, since {error}" if (top / ".git").exists() else ""
    names = " and ".join(sorted(commit[:12].decode() for commit in loose))
    return f". `git branch NAME COMMIT` gets back {names}" if names else ""


def with_objects_saved(change: GitChange, blobs: Blobs) -> GitChange:
    """Raises GitError if a ref has moved since the plan, or if git has pruned what is to come back."""
    top, now = change.folder, read_git_state(change.folder)
    if moved := [name for name, (value, _) in change.references.items() if now.references.get(name, b"") != value]:
        raise GitError(f"{_named(moved[0])} has just moved")
    if change.objects:
        git(top, "unpack-objects", "-q", given=b"".join(blobs.chunks(change.objects)))
    wanted = now.references | {name: value for name, (_, value) in change.references.items()}
    unstaged, staged = (_blobs(move[side] for move in change.index.values()) for side in (0, 1))
    pruned = _missing(top, [*_tips(wanted), *staged, *unstaged])
    if gone := pruned.intersection([*_tips(wanted), *staged]):
        raise GitError(
            f"git has pruned {min(gone)[:8].decode()}. To restore only the files, add `except .git` to the command"
        )
    staying = {*_tips(wanted), *now.remotes.values()}
    if not (leaving := {*_tips(now.references), *unstaged} - staying - pruned):
        return replace(change, objects="")
    staying |= {tip + b"^{tree}" for tip in staying.intersection(now.references[HEAD].split())}
    given = b"".join(line + b"\n" for line in (*leaving, b"--not", *staying))
    pack = git(top, "pack-objects", "-q", "--revs", "--stdout", "--missing=allow-any", given=given)
    return replace(change, objects=blobs.add_file(io.BytesIO(pack), len(pack), always=True))


def carry_out_return(change: GitChange) -> None:
    """Raises GitError. The working files are left alone."""
    top, moves = change.folder, dict(change.references)
    head, stash, operation = (moves.pop(name, None) for name in (HEAD, STASH, OPERATION))
    if change.index:  # first, since a lock on it is the likeliest failure
        nothing = b"0" * len(next(filter(None, next(iter(change.index.values())))).removeprefix(b"S ").split()[1])
        staged = {path: entry for path, (_, entry) in change.index.items()}
        entries = (b"0 %s\t%s\0%s" % (nothing, path, entry.removeprefix(b"S ")) for path, entry in staged.items())
        update = (*without_drivers(top), "update-index", "-z")
        git(top, *update, "--index-info", given=b"".join(entries))
        if absent := b"".join(path + b"\0" for path, entry in staged.items() if entry.startswith(b"S ")):
            git(top, *update, "--skip-worktree", "--stdin", given=absent)
    in_the_way = {name: moves[name] for name, _ in _clashes(moves, moves) if not moves[name][1]}
    _update(top, in_the_way)  # git cannot swap `a` for `a/b` in one step
    try:
        _update(top, {name: move for name, move in moves.items() if name not in in_the_way})
    except GitError:
        _update(top, {name: (wanted, now) for name, (now, wanted) in in_the_way.items()})
        raise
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
    return ", ".join([*phrases, *(["staged changes restored"] if change.index else [])])


def _head(references: dict[bytes, bytes]) -> bytes:
    return references[HEAD].partition(b" ")[2]


def _names_between(top: Path, *commits: bytes) -> list[bytes]:
    trees = (commit or git(top, "hash-object", "-t", "tree", "--stdin").strip() for commit in commits)
    return git(top, "diff-tree", "-r", "-z", "--name-only", "--no-renames", *trees, "--").split(b"\0")[:-1]


def _update(top: Path, moves: Moves) -> None:
    if updates := b"".join(b"update %s %s %s\n" % (name, wanted, now) for name, (now, wanted) in moves.items()):
        git(top, "update-ref", "-m", MESSAGE, "--stdin", given=updates)


def _clashes(names: Iterable[bytes], others: Iterable[bytes]) -> list[tuple[bytes, bytes]]:
    """The pairs that git cannot hold together, because one would be the other's folder."""
    taken = set(others)
    folders = {folder: other for other in taken for folder in ancestors(other)}
    pairs = [(name, folder) for name in names for folder in ancestors(name) if folder in taken]
    return [*pairs, *((name, folders[name]) for name in names if name in folders)]


def _moves(before: dict[bytes, bytes], after: dict[bytes, bytes]) -> Moves:
    pairs = {name: (before.get(name, b""), after.get(name, b"")) for name in before | after}
    return {name: pair for name, pair in pairs.items() if pair[0] != pair[1]}


def _worktree_commits(top: Path) -> dict[bytes, bytes]:
    if not any((folder / "worktrees").is_dir() for folder in git_folders(top / ".git")):
        return {}
    linked = list(worktrees(top).items())[1:]
    rows = (each for each in linked if "HEAD" in each[1] and not within(each[0], worktrees_dir()))
    return {os.fsencode(folder): row["HEAD"].encode() for folder, row in rows}


def _entries(index: bytes) -> dict[bytes, bytes]:
    """A path in conflict has several."""
    entries: dict[bytes, bytes] = {}
    for entry in index.split(b"\0")[:-1]:
        path = entry.partition(b"\t")[2]
        entries[path] = entries.get(path, b"") + entry + b"\0"
    return entries


def _blobs(entries: Iterable[bytes]) -> list[bytes]:
    """Of index entries, but for submodules and what a sparse checkout lacks."""
    return re.findall(rb"\0(?:100|120)\d+ (\w+) ", b"".join((b"\0", *entries)))


def _tips(references: dict[bytes, bytes]) -> list[bytes]:
    tips = [value.rpartition(b" ")[2] for name, value in references.items() if name not in (STASH, OPERATION)]
    return [*filter(None, tips), *(entry.partition(b" ")[0] for entry in references.get(STASH, b"").splitlines())]


def _commits(top: Path, tips: Iterable[bytes], known: Iterable[bytes], *options: str) -> list[bytes]:
    lines = [*filter(None, tips), *(b"^" + commit for commit in known if commit)]
    return git(top, "rev-list", "--stdin", *options, given=b"\n".join(lines) + b"\n").split()


def _missing(top: Path, objects: Iterable[bytes]) -> set[bytes]:
    asked = b"".join(name + b"\n" for name in objects)
    return {*re.findall(rb"(\w+) missing", git(top, "cat-file", "--batch-check=%(objectname)", given=asked))}


def _reflog(top: Path, most: int) -> list[bytes]:
    """Of HEAD, newest first. It fails on a branch that has no commit yet."""
    options = ("--walk-reflogs", f"--max-count={most}", "--date=unix", "--format=%H %gd %gs", "--ignore-missing")
    return git(top, "log", *options, HEAD, "--", fine=(0, 128)).splitlines()


def _was_pushed(top: Path, remote: bytes) -> bool:
    latest = git(top, "log", "--walk-reflogs", "--max-count=1", "--format=%gs", remote, "--", fine=(0, 128))
    return latest.startswith(b"update by push")


def _set_stash(top: Path, now: list[bytes], wanted: list[bytes]) -> None:
    """Both lists have the newest entry first, and only the top of a stash can be added to."""
    while now and wanted and now[-1] == wanted[-1]:
        del now[-1], wanted[-1]
    for _ in now:
        git(top, "stash", "drop", "--quiet")
    for entry in reversed(wanted):
        commit, _, message = entry.partition(b" ")
        git(top, "stash", "store", "--message", message, commit)


def _named(name: bytes) -> str:
    if name in (STASH, OPERATION):
        return "the stash" if name == STASH else "the merge or rebase"
    return name.decode(errors="replace").replace("refs/heads/", "branch ", 1).replace("refs/tags/", "tag ", 1)
