"""What both kinds of worktree do with files: bringing them in, finding work, and setting it aside. It blocks."""

import contextlib
import os
import re
import shutil
from collections.abc import Iterable, Sequence
from pathlib import Path

from harness.changes.rebuildable import is_by_product
from harness.changes.versions import REBUILDABLE, UNREADABLE
from harness.changes.walk import walk_work
from harness.errors import UserError
from harness.paths import private_dir, real, within
from harness.repo.config import drivers
from harness.repo.folders import git_folders
from harness.repo.git import git, git_line, names_in, reflog
from tools.encoding import decode_text
from tools.threads import stop_if_cancelled

INCLUDE_FILE = ".worktreeinclude"  # Claude Code's name for the same list
REFLOGS = "refs/plimsoll/removed"  # its reflog takes over those of removed worktrees, and git expires it as usual
_DEPENDENCIES = frozenset({"node_modules", ".pnp.cjs", ".venv", "venv", "vendor", "bundle", "deps", "Pods"})
_OWN_REFS = ("refs/worktree", "refs/bisect")  # git deletes these with the worktree
_MERGED_BY_GIT = re.compile(rb"(?m)^(\w+) merge .*: Merge made by")  # in a reflog: a commit with nobody's work in it
_AS_PLIMSOLL = ("-c", "user.name=Plimsoll", "-c", "user.email=", "-c", "commit.gpgsign=false")


def head_of(top: Path) -> str:
    if not os.path.exists(top / ".git") or within(Path.home().resolve(), top):
        raise UserError(f"A worktree needs a git repository, and {top} is not in one of its own.")
    if not (head := git_line(top, "rev-parse", "--verify", "--quiet", "HEAD", fine=(0, 1))):
        raise UserError("A worktree needs a commit to start from, and this repository has none yet.")
    return head


def stray_commits(top: Path, base: str) -> list[str]:
    """Detached HEADs, its own refs and what an unfinished rebase or merge has stashed, if no other ref holds them."""
    moves = git_line(top, "log", "--walk-reflogs", "--format=%gs", "HEAD", "--")
    tips = {head_of(top), *re.findall(r"^checkout: moving from ([0-9a-f]{40,}) ", moves, re.MULTILINE)}
    tips.update(git_line(top, "rev-parse", "--verify", "--quiet", "MERGE_AUTOSTASH", fine=(0, 1)).split())
    for note in git_folders(top / ".git")[0].glob("rebase-*/autostash"):  # no command of git's tells of this one
        tips.update(re.findall(r"[0-9a-f]{40,}", note.read_text(errors="replace")) if note.is_file() else ())
    tips.update(git_line(top, "for-each-ref", "--format=%(objectname)", *_OWN_REFS).split())
    lasting = (*(f"--exclude={folder}/*" for folder in _OWN_REFS), "--glob=refs/*")
    stray = git_line(top, "rev-list", "--ignore-missing", *tips, "--not", base, *lasting, "--")
    return [commit for commit in stray.split() if commit in tips]


def keep_commits(top: Path, ref: str, tips: Sequence[str], trees: Sequence[str] = ()) -> None:
    """A new ref that reaches them all, and then each of the trees."""
    for tree in dict.fromkeys(trees) or (["HEAD^{tree}"] if len(tips) > 1 else []):
        parents = (word for tip in dict.fromkeys(tips) for word in ("-p", tip))
        tips = [git_line(top, *_AS_PLIMSOLL, "commit-tree", tree, *parents, "-m", "Set aside")]
    git(top, "update-ref", ref, tips[0], "")


def hand_over_reflogs(top: Path, name: str, logs: Sequence[str], resting: str) -> int:
    """Git deletes them with the worktree and its branch. Returns how many commits they alone held.

    REFLOGS ends at the commit `resting`, so that only its reflog holds them.
    """
    logged = os.fsencode(reflog(top, *logs))
    given, automatic = b"\n".join(re.findall(rb"(?m)^\w+", logged)), _MERGED_BY_GIT.findall(logged)
    options = ("--stdin", "--reverse", "--format=%H %s", "--not", "--glob=refs/*")
    dropped = git(top, "log", *options, given=given + b"\n").splitlines() if given else []
    steps = [line.partition(b" ")[::2] for line in dropped if not line.startswith(tuple(automatic))]
    for commit, subject in [*steps, (resting.encode(), b"removed")] if steps else ():
        git(top, "update-ref", "--create-reflog", "-m", f"{name}: ".encode() + subject, REFLOGS, commit)
    return len(steps)


def staged_trees(top: Path) -> list[str]:
    """What is staged, and then that without the files that have been deleted.

    An index in conflict makes no tree, so the paths in conflict leave it. Their versions are in commits.
    """
    unmerged = [row.partition("\t")[2] for row in names_in(git(top, "ls-files", "-z", "--unmerged"))]
    trees = []
    for names in (unmerged, names_in(git(top, "ls-files", "-z", "--deleted"))):
        given = b"".join(os.fsencode(name) + b"\0" for name in names)
        git(top, "update-index", "-z", "--force-remove", "--stdin", given=given)
        trees.append(git_line(top, "write-tree"))
    return trees


def altered_by_filters(top: Path, names: Sequence[str]) -> set[str]:
    """The tracked files of which git has other bytes, since a filter may strip part, such as a notebook's outputs."""
    stripping = {name.split(".")[1] for name in drivers(top) if name.startswith("filter.")}
    if not (stripping and names):
        return set()
    words = names_in(git(top, "check-attr", "-z", "--stdin", "filter", given=os.fsencode("\0".join(names))))
    filtered = {name for name, used in zip(words[::3], words[2::3], strict=True) if used.split(".")[0] in stripping}
    rows = (row.partition("\t") for row in names_in(git(top, "ls-files", "-z", "--stage")))
    staged = {name: entry.split()[1] for entry, _, name in rows if name in filtered}
    return {name for name, blob in staged.items() if git_line(top, "hash-object", "--no-filters", "--", name) != blob}


def bring_ignored(source: Path, target: Path, patterns: Sequence[str]) -> list[str]:
    """Those that a project needs, such as `.env`. Returns their names."""
    listed = decode_text((source / INCLUDE_FILE).read_bytes()) if os.path.isfile(source / INCLUDE_FILE) else ""
    lines = (line.strip() for line in (*listed.splitlines(), *patterns))
    if not (options := [f"--exclude={line.removeprefix('./')}" for line in lines if line and line[0] != "#"]):
        return []
    wanted = names_in(git(source, "ls-files", "-z", "--others", "--ignored", *options))
    copy_files(source, target, names := sorted(ignored_among(source, wanted)))
    return names


def lacking_dependencies(source: Path, target: Path) -> list[str]:
    """The folders of installed packages that git ignores in `source`, and that `target` does not have."""
    ignored = names_in(git(source, "ls-files", "-z", "--others", "--ignored", "--exclude-standard", "--directory"))
    folders = (name.rstrip("/") for name in ignored if os.path.basename(name.rstrip("/")) in _DEPENDENCIES)
    return sorted((name for name in folders if not os.path.lexists(target / name)), key=len)


def ignored_among(top: Path, names: Sequence[str]) -> set[str]:
    """By the patterns alone. Git refuses a name that leads through a link, and such a file is gone anyway."""
    direct = [name for name in names if real(parent := (top / name).parent) == parent]
    given = b"".join(b"./" + os.fsencode(name) + b"\0" for name in direct)
    found = git(top, "check-ignore", "-z", "--stdin", "--no-index", given=given, fine=(0, 1)) if given else b""
    return {name.removeprefix("./") for name in names_in(found)}


def copy_files(source: Path, target: Path, names: Iterable[str]) -> None:
    """Never through a link, which could lead to a file that the agent may not read."""
    for name in names:
        stop_if_cancelled()
        old, new = source / name, target / name
        if os.path.lexists(new) or real(old.parent) != old.parent or real(new.parent) != new.parent:
            continue
        with contextlib.suppress(FileNotFoundError, PermissionError):
            new.parent.mkdir(parents=True, exist_ok=True)
            if name.endswith("/"):  # a repository of its own
                shutil.copytree(old, new, symlinks=True)
            else:
                shutil.copy2(old, new, follow_symlinks=False)


def work_in(top: Path, written: Iterable[Path] = ()) -> dict[bytes, os.stat_result]:
    """Every path that is not provably made again, with each `.git` further in. What tools have `written` is not."""
    root, found = os.fsencode(top), {}
    named = [os.fsencode(path) for path in written if within(path, top) and real(path.parent) == path.parent]
    for path, status, why in walk_work(root, named):
        if why == UNREADABLE:
            raise UserError(f"{os.fsdecode(path)} cannot be read")
        if why != REBUILDABLE and not is_by_product(path) and path != root + b"/.git":
            found[path] = status
    return found


def set_aside(top: Path, names: Iterable[str], place: Path) -> None:
    for name in sorted(names):
        old = top / name
        if os.path.lexists(old) and real(old.parent) == old.parent:
            shutil.move(old, private_dir((place / name).parent) / old.name)
