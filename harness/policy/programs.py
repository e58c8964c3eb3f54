"""What common programs do with their arguments. A program or flag that is not understood is opaque."""

import re
from collections.abc import Callable, Sequence
from itertools import dropwhile, takewhile

from msgspec.structs import replace

from harness.policy.actions import Action, Unknown, has_flag, is_settled, operands
from harness.policy.clients import client_action
from harness.policy.git_commands import git_action

OPAQUE = Action("opaque")


def _names(text: str) -> frozenset[str]:
    return frozenset(text.split())


_NO_FILES = _names("echo true false : pwd whoami id uname basename dirname seq sleep tr which type nproc exit expr")
_LISTERS = _names("ls du df stat realpath readlink test [")
# Each with the letters and long options that write a file, run a program or read a list of files.
_READERS = {
    **dict.fromkeys(_names("cat head tail nl tac rev cut paste comm cmp od fold column expand strings"), ("",)),
    **dict.fromkeys(_names("md5sum sha1sum sha256sum shasum cksum"), ("c", "check")),
    "wc": ("", "files0-from"),
    "sort": ("oT", "output", "compress-program", "files0-from", "temporary-directory", "random-source"),
    "file": ("Cfm", "compile", "files-from", "magic-file"),
    "base64": ("oi", "output", "input"),
}
_VERSIONED = _names("python python3 node npm ruby gcc g++ clang make bash java php perl")
_SHELLS = _names("sh bash dash zsh")
_LAUNCHERS = _names(
    "sudo doas env xargs exec setsid stdbuf nice timeout time command builtin nohup watch noglob nocorrect repeat -"
)
_SYSTEM_PROGRAM = re.compile(r"(?:/usr)?/bin/([^/]+)")
_ADDRESS = r"(?:\d+|\$|/[^/\\\[]*/)"
_SED_STEP = rf"\s*(?:{_ADDRESS}(?:,\+?{_ADDRESS})?)?(?:[pdq=]|s/(?:[^/\\\[\n]|\\.)*/(?:[^/\\\n]|\\.)*/[gpI\d]*)\s*"
_PLAIN_SED = re.compile(rf"{_SED_STEP}(?:;{_SED_STEP})*;?")


def unwrapped(words: Sequence[str]) -> Sequence[str]:
    """The command without launchers that change nothing about what it may do."""
    match words:
        case ["timeout", limit, *rest] if rest and re.fullmatch(r"[\d.]+[smh]?", limit):
            return unwrapped(rest)
        case ["time" | "command" | "nice" | "env", *rest] if rest and re.fullmatch(r"\w[\w./-]*", rest[0]):
            return unwrapped(rest)
    return words


def script_of(words: Sequence[str]) -> str | None:
    """Shell code that the command is given to run."""
    match words:
        case ["eval", *rest] if is_settled(rest):
            return " ".join(rest)
        case [shell, *rest] if shell.rpartition("/")[2] in _SHELLS and has_flag(rest, "c"):
            return next((word for word in operands(rest, "o") if not isinstance(word, Unknown)), None)
    return None


def action_of(words: Sequence[str], exists: Callable[[str], bool]) -> Action:
    program, *arguments = words
    name = program.rpartition("/")[2]
    action = (
        git_action(arguments, exists) if name == "git" else client_action(name, arguments) or _action(name, arguments)
    )
    if name != program and not _SYSTEM_PROGRAM.fullmatch(program):  # ./ls could be anything
        return replace(action, kind="opaque", client="", queries=False, in_rebase=False)
    if action.kind in ("reads", "files") and name not in _NO_FILES and not is_settled(arguments):
        return replace(action, kind="opaque")
    return action


def _action(name: str, arguments: list[str]) -> Action:
    if name in _NO_FILES or (name in _VERSIONED and arguments == ["--version"]):
        return Action("reads")
    if name in _LISTERS:
        risky = has_flag(arguments, "", "files0-from") or (name in ("test", "[") and "-v" in arguments)
        return OPAQUE if risky else Action("reads", lists=operands(arguments) or ["."])
    if name in _READERS:
        risky = has_flag(arguments, *_READERS[name])
        files = operands(arguments, {"cut": "df", "sort": "tk"}.get(name, ""))
        return OPAQUE if risky else Action("reads", reads=files)
    if name == "command" and arguments[:1] in (["-v"], ["-V"]):
        return Action("reads")
    if name in _LAUNCHERS:
        inner = list(dropwhile(lambda word: re.match(r"-|\w+=|[\d.]+[smh]?$|\{\}|root$", word), arguments))
        return Action("opaque", runs=[inner + ([Unknown("…")] if name == "xargs" else [])] if inner else [])
    return _SPECIAL[name](arguments) if name in _SPECIAL else OPAQUE


def _grep(arguments: list[str], always_deep: bool = False) -> Action:
    if has_flag(arguments, "fR", "file", "exclude-from", "dereference-recursive"):
        return OPAQUE
    named = operands(arguments, "eABCm" + ("gtT" if always_deep else ""))
    files = named if has_flag(arguments, "e", "regexp") or "--files" in arguments else named[1:]
    deep = always_deep or has_flag(arguments, "rd", "recursive", "directories")
    return Action("reads", reads=files, searches=(files or ["."]) if deep else ())


def _ripgrep(arguments: list[str]) -> Action:
    if has_flag(arguments, "zL", "pre", "hostname-bin", "search-zip", "follow", "ignore-file"):
        return OPAQUE
    return _grep(arguments, always_deep=True)


def _find(arguments: list[str]) -> Action:
    starts = list(takewhile(lambda word: not re.match(r"[-(!]", word), arguments)) or ["."]
    runs = [
        [Unknown(word) if "{}" in word else word for word in takewhile(lambda word: word not in ";+", arguments[at:])]
        for at, word in enumerate(arguments, 1)
        if re.fullmatch(r"-(exec|ok)(dir)?", word)
    ]
    if "-delete" in arguments:
        return Action("opaque", writes=starts, runs=runs)
    risky = runs or any(re.match(r"-(fprint|fls|files0|follow|[HLPEXDOdsxf]\d?$|-$)", word) for word in arguments)
    return Action("opaque" if risky else "reads", lists=starts, runs=runs)


def _sed(arguments: list[str]) -> Action:
    script, *files = operands(arguments) or [""]
    flags = {word for word in arguments if word.startswith("-")}
    plain = flags <= {"-n", "-E", "-r", "-i"} and _PLAIN_SED.fullmatch(script)
    if has_flag(flags, "i", "in-place"):
        return Action("files" if plain else "opaque", writes=files if plain else files[-1:])
    return Action("reads", reads=files) if plain else OPAQUE


def _copy(arguments: list[str]) -> Action:
    named = operands(arguments)
    if has_flag(arguments, "t", "target-directory"):
        return OPAQUE
    return Action("opaque", reads=named[:-1], writes=named[-1:])


def _uniq(arguments: list[str]) -> Action:
    named = operands(arguments, "fsw")
    return OPAQUE if "-" in arguments or len(named) > 1 else Action("reads", reads=named)


def _diff(arguments: list[str]) -> Action:
    risky = has_flag(arguments, "rXl", "recursive", "from-file", "to-file", "exclude-from", "paginate")
    return OPAQUE if risky else Action("reads", reads=operands(arguments), searches=operands(arguments))


def _jq(arguments: list[str]) -> Action:
    risky = has_flag(arguments, "fL", "from-file") or any(re.search(r"import|include", word) for word in arguments)
    return OPAQUE if risky else Action("reads", reads=operands(arguments)[1:])


def _only(pattern: str) -> Callable[[list[str]], Action]:
    return lambda arguments: Action("reads") if re.fullmatch(pattern, " ".join(arguments), re.DOTALL) else OPAQUE


_SPECIAL: dict[str, Callable[[list[str]], Action]] = {
    **dict.fromkeys(("grep", "egrep", "fgrep"), _grep),
    **dict.fromkeys(("touch", "mkdir", "tee"), lambda arguments: Action("files", writes=operands(arguments, "mdt"))),
    # These reach all that is under a folder, so what they name is not all that they change.
    **dict.fromkeys(
        ("rm", "rmdir", "mv", "unlink", "shred", "truncate", "chmod", "chown"),
        lambda arguments: Action("opaque", writes=operands(arguments)),
    ),
    "cp": _copy,
    "ln": lambda arguments: Action("opaque", writes=operands(arguments)[1:][-1:]),
    "dd": lambda arguments: Action("opaque", writes=[word[3:] for word in arguments if word.startswith("of=")]),
    "rg": _ripgrep,
    "find": _find,
    "sed": _sed,
    "uniq": _uniq,
    "diff": _diff,
    "jq": _jq,
    "tree": lambda words: OPAQUE if has_flag(words, "oRl", "fromfile") else Action("reads", lists=operands(words)),
    "date": _only(r"(-u ?|-I\w* ?)*(\+.*)?"),
    "wait": _only(r"[%\d ]*"),
    "printf": _only(r"(?!-)(?!.*%[^a-zA-Z%]*n).*"),
    "set": _only(r"([-+][eux]+ ?|[-+][eux]*o pipefail ?)+"),
}
