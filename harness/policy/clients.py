"""Programs that need the user's login, and so run outside the sandbox, and which of their commands only read."""

import re
from collections.abc import Sequence
from typing import NamedTuple

from harness.policy.actions import Action, is_settled


class _Client(NamedTuple):
    depth: int  # how many words name one of its commands; 0 if that varies
    reading: str = "(?!)"  # matches the start of the commands that only read
    options: str = ""  # that those may have. Any other could name a program, a file or another server


_FORGE = (
    r"(?:pr|mr|issue|run|ci|repo|release|workflow|label|ruleset|cache) (?:view|list|ls|diff|checks|status|watch|trace)"
    r"|search \w[\w-]*|status|auth status|api /?(?!graphql)\w[^\s:]*"
)
_FORGE_OPTIONS = """
    R repo json q jq c comments L limit s state A author a assignee l label S search B base H head b branch commit
    d draft name-only patch color log log-failed j job exit-status required watch interval fail-fast workflow u user
    e event status v verbose paginate slurp i include owner language sort order m milestone all attempt created merged
    P per-page F output
"""
_CLIENTS = {
    **dict.fromkeys(("gh", "glab"), _Client(2, _FORGE, _FORGE_OPTIONS)),
    "docker": _Client(
        1,
        r"ps|images|logs|version|info|(?:image|container|volume|network) ls",
        "a all q quiet f filter format n tail since",
    ),
    "kubectl": _Client(
        1,
        r"(?!.*secret)(?:get|describe|logs|top|explain|version|events|api-resources)|config current-context",
        "n namespace A all-namespaces l selector c container tail since p previous context o output",
    ),
    "aws": _Client(
        2,
        r"(?!ssm|secretsmanager)[\w-]+ (?:describe|list)-[\w-]+|s3 ls|sts get-caller-identity",
        "region profile query output max-items recursive no-cli-pager",
    ),
    **dict.fromkeys(("gcloud", "az", "heroku", "flyctl"), _Client(0)),
}
_NEEDS_NO_LOGIN = re.compile(r"|--version|(?:[a-z][\w-]* )*(?:--help|-h)|help(?: .*)?")
_PLAIN_OPTION = re.compile(r"--([\w-]+)(?:=.*)?|-([a-zA-Z])\d*", re.DOTALL)
# A query that reads the environment or a file, a web address, or a repository on another host.
_REACHES_FURTHER = re.compile(
    r"\benv\b|\$ENV|\binput|\bimport\b|\binclude\b|[-_]file\b|file:|@[\w.-]+:|://(?!git(?:hub|lab)\.com/)"
    r"|(?:^| |=)[\w-]+(?:\.[\w-]+)+(?::\d+)?/[\w.-]+/"
)
_TAKES_CODE = re.compile(r"(?:api|alias|extension) .*|run|exec|compose")  # so no two uses are alike


def client_action(program: str, arguments: Sequence[str]) -> Action | None:
    line = " ".join(arguments)
    if program not in _CLIENTS or _NEEDS_NO_LOGIN.fullmatch(line):
        return None
    client = _CLIENTS[program]
    allowed = set(client.options.split()) - ({"F"} if arguments[0] == "api" else set())  # there it makes a POST
    options = (_PLAIN_OPTION.fullmatch(word) for word in arguments if word.startswith("-"))
    plain = is_settled(arguments) and all(each and (each[1] or each[2]) in allowed for each in options)
    reads = re.match(rf"(?:{client.reading})(?: |$)", line) and not _REACHES_FURTHER.search(line)
    return Action("remote", lists=["."], client=program, queries=plain and bool(reads))


def subcommand_of(words: Sequence[str]) -> Sequence[str]:
    """The words that a rule for similar commands starts with, or none if only this very command can be allowed."""
    depth = _CLIENTS[words[0].rpartition("/")[2]].depth
    stem = words[1 : depth + 1]
    is_whole = depth and len(stem) == depth and all(re.fullmatch(r"[a-z][\w-]*", word) for word in stem)
    return words[: depth + 1] if is_whole and not _TAKES_CODE.fullmatch(" ".join(stem)) else ()
