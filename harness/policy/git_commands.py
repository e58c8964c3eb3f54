"""Sorts git commands by what they can cost the user."""

import re
from collections.abc import Callable, Sequence
from itertools import takewhile

from msgspec.structs import replace

from harness.policy.actions import Action, Unknown, has_flag, is_settled, operands

DISCARDS = Action("history", danger="discards uncommitted work")
DELETES = Action("history", danger="can delete commits for good")
CONFIGURES = Action("remote", danger="changes git's configuration")
READS, ADDS, REWRITES = Action("reads"), Action("git"), Action("history")
REMOTE, OPAQUE = Action("remote"), Action("opaque")

_SHOWS_FILES = "diff|show|log|blame|annotate|grep|cat-file|whatchanged|diff-tree|diff-files|diff-index"
_SHOWS_NAMES = (
    "status|ls-files|ls-tree|rev-parse|rev-list|describe|shortlog|merge-base|name-rev|show-ref|for-each-ref|cherry"
    "|count-objects|check-ignore|check-attr|show-branch|range-diff|version|--version"
)
_HARMLESS_OPTION = re.compile(r"--no-pager|-P|--no-optional-locks|--literal-pathspecs")
_HARMLESS_SETTING = re.compile(
    r"(user\.(name|email)|color\.\w+|advice\.\w+|core\.quotepath|commit\.gpgsign)=.*|core\.editor=(true|:)", re.I
)
_IN_REBASE = re.compile(r"rebase --(continue|skip|abort)|commit .*--amend.*|(checkout|restore) --(ours|theirs) .+")
_LISTING = ("list", "contains", "no-contains", "merged", "no-merged", "points-at", "show-current")


def split_options(arguments: Sequence[str]) -> tuple[list[str], list[str]]:
    """Git's own options, and the subcommand with its arguments."""
    at = 0
    while at < len(arguments) and arguments[at].startswith("-") and arguments[at] != "--version":
        at += 2 if arguments[at] in ("-C", "-c", "--git-dir", "--work-tree", "--namespace", "--config-env") else 1
    return list(arguments[:at]), list(arguments[at:])


def git_action(arguments: Sequence[str], exists: Callable[[str], bool]) -> Action:
    options, words = split_options(arguments)
    if not words:
        return OPAQUE
    folder, plain, given = ".", is_settled(options), iter(options)
    for option in given:
        if option == "-C":
            folder = value if (value := next(given, "")).startswith("/") else f"{folder}/{value}"
        else:
            plain &= bool(
                _HARMLESS_SETTING.fullmatch(next(given, "")) if option == "-c" else _HARMLESS_OPTION.match(option)
            )
    name, rest = words[0], _without_message(words[1:]) if words[0] in ("commit", "tag", "merge", "stash") else words[1:]
    action = _subcommand(name, rest, lambda path: exists(f"{folder}/{path}"))
    if not (plain and is_settled(rest)):
        if action.kind in ("reads", "opaque"):
            action = replace(action, kind="opaque")
        elif not action.danger and not (plain and name == "add"):
            action = replace(action, kind="remote" if action is REMOTE else "history", danger="has unclear arguments")
    else:
        action = replace(action, in_rebase=bool(_IN_REBASE.fullmatch(" ".join([name, *rest]))))
    reads = [path if path.startswith("/") else f"{folder}/{path}" for path in action.reads if is_settled([path])]
    return replace(action, reads=reads, lists=[folder], writes=[folder] if action.kind in ("git", "history") else [])


def _without_message(arguments: list[str]) -> list[str]:
    """A quoted message is one word, whatever it expands to."""
    kept, words = [], iter(arguments)
    for word in words:
        kept.append(word)
        if word in ("-m", "-am", "-qm", "-qam", "--message"):
            message = next(words, "")
            if isinstance(message, Unknown) and not re.fullmatch(r'"(?!.*(?:\$\{?@|\[@\])).*"', message, re.DOTALL):
                kept.append(message)
    return kept


def _subcommand(name: str, rest: list[str], exists: Callable[[str], bool]) -> Action:
    named = operands(rest)
    if re.fullmatch(f"{_SHOWS_FILES}|{_SHOWS_NAMES}", name):
        if has_flag(rest, "O", "output", "ext-diff", "open-files-in-pager", "no-index", "contents", "untracked"):
            return OPAQUE
        if name == "grep":
            return OPAQUE if has_flag(rest, "f") else Action("reads", reads=named[1:], searches=["."])
        return Action("reads", reads=[word.rpartition(":")[2] for word in named if re.fullmatch(_SHOWS_FILES, name)])
    if name in ("checkout", "switch"):
        return _checkout(name, rest, exists)
    if name in ("clean", "restore", "reset"):
        return _taking_back(name, rest, exists)
    if name in ("branch", "tag"):
        return _reference(name, rest)
    for names, letters, flags, with_flag, without in _BY_FLAG:
        if name in names.split():
            action = with_flag if has_flag(rest, letters, *flags.split()) else without
            # A web address needs no key or agent, so the sandbox's proxy serves.
            by_proxy = name in ("clone", "ls-remote") and any(re.match("https?://", word) for word in named)
            return ADDS if by_proxy and action is REMOTE else action
    if name == "config":
        reading = has_flag(rest, "l", "list", "get-all", "get-regexp") or named[:1] in (["get"], ["list"])
        changing = has_flag(rest, "ef", "edit", "file", "unset-all", "add", "remove-section", "rename-section")
        return READS if not changing and (reading or (len(named) == 1 and "." in named[0])) else CONFIGURES
    if name == "push":
        forced = has_flag(rest, "fd", "force-with-lease", "delete", "mirror", "prune", "receive-pack", "exec")
        forced = forced or any(word.startswith(("+", ":")) for word in named)
        return Action("remote", danger="can overwrite work on the remote") if forced else REMOTE
    verbs, otherwise = _BY_VERB.get(name, ({}, OPAQUE))
    action = verbs.get(named[0] if named else "", otherwise)
    if name in ("stash", "reflog") and has_flag(rest, "a" if action is ADDS else "", "all", "output", "ext-diff"):
        return REWRITES if action is ADDS else OPAQUE if action is READS else action
    return action


def _checkout(name: str, rest: list[str], exists: Callable[[str], bool]) -> Action:
    if has_flag(rest, "fpm", "force", "discard-changes", "patch", "merge", "ours", "theirs", "pathspec-from-file"):
        return DISCARDS
    if has_flag(rest, "BC", "force-create"):
        return REWRITES
    named = operands(["-b" if word == "-qb" else word for word in rest], "b")
    paths = "--" in rest or len(named) > 1 or any(exists(word) or re.search(r"[*?\[:]", word) for word in named)
    return DISCARDS if name == "checkout" and paths else ADDS


def _taking_back(name: str, rest: list[str], exists: Callable[[str], bool]) -> Action:
    flags = list(takewhile(lambda word: word != "--", rest))
    if name == "clean":
        dry = has_flag(flags, "n", "dry-run") and not has_flag(flags, "e", "exclude", "no-dry-run")
        return READS if dry else DISCARDS
    if name == "restore":
        unstages = has_flag(flags, "S", "staged") and not has_flag(flags, "Ws", "worktree", "no-staged", "source")
        return ADDS if unstages else DISCARDS
    if has_flag(flags, "", "hard", "merge", "keep"):
        return DISCARDS
    return ADDS if all(word == "HEAD" or exists(word) for word in operands(flags)) else REWRITES


def _reference(name: str, rest: list[str]) -> Action:
    if has_flag(rest, "DMCf", "force") or (name == "tag" and has_flag(rest, "d", "delete")):
        return DELETES
    if name == "branch" and has_flag(
        rest, "umc", "set-upstream-to", "unset-upstream", "move", "copy", "edit-description"
    ):
        return REMOTE  # these write to the configuration
    return READS if not operands(rest) or has_flag(rest, "l", *_LISTING) else ADDS


# Subcommands, the letters and long options to look for, and what they are with and without one of those.
_BY_FLAG = (
    ("add", "", "", ADDS, ADDS),
    ("init", "", "template separate-git-dir", CONFIGURES, ADDS),
    ("commit", "", "amend", REWRITES, ADDS),
    ("mv rm", "f", "force", DISCARDS, ADDS),
    ("merge cherry-pick revert am", "", "abort skip", DISCARDS, ADDS),
    ("apply", "3", "index cached 3way", ADDS, OPAQUE),
    ("update-index", "", "refresh", ADDS, REWRITES),
    ("rebase", "x", "exec", DELETES, REWRITES),
    ("fetch pull clone ls-remote", "uc", "upload-pack config template force", CONFIGURES, REMOTE),
)
_BY_VERB: dict[str, tuple[dict[str, Action], Action]] = {
    "stash": ({"list": READS, "show": READS, "drop": DISCARDS, "clear": DISCARDS}, ADDS),
    "reflog": ({"expire": DELETES, "delete": DELETES, "drop": DELETES}, READS),
    "remote": ({"": READS, "get-url": READS, "show": REMOTE, "update": REMOTE, "prune": REMOTE}, CONFIGURES),
    "worktree": ({"list": READS, "remove": replace(DISCARDS, kind="remote")}, REMOTE),
    "submodule": ({"": OPAQUE, "status": OPAQUE, "update": REMOTE}, CONFIGURES),
    "bisect": ({"log": READS, "run": DELETES}, REWRITES),
    "notes": ({"": READS, "list": READS, "show": READS}, REWRITES),
    **dict.fromkeys(("gc", "prune", "repack", "update-ref", "filter-branch", "filter-repo", "replace"), ({}, DELETES)),
    **dict.fromkeys(("checkout-index", "read-tree", "sparse-checkout"), ({}, DISCARDS)),
    "symbolic-ref": ({}, REWRITES),
}
