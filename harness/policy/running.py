"""Whether a program may run with no question, and the rule that would let it."""

import re

from agent.text import one_line
from harness.policy.actions import Part
from harness.policy.clients import subcommand_of
from harness.policy.rules import literal
from harness.policy.verdicts import Concern, Policy

LEAVES = "runs outside the sandbox"

# Their arguments are code, or the things to destroy, so one use says nothing about the next.
_NEVER_WIDENED = re.compile(
    r"python[\d.]*|node|deno|ruby|perl|php|(ba|z|da)?sh|eval|source|\.|sudo|doas|env|xargs|exec|nohup|setsid|timeout"
    r"|rm|mv|cp|dd|chmod|chown|find|sed|awk|curl|wget|ssh|scp|rsync|kill|pkill|git|uvx?|npx|npm|docker"
)


def running(policy: Policy, part: Part, whole: str, sandboxed: bool, beside_git: bool) -> Concern | None:
    if part.kind == "reads":
        return None
    if part.in_rebase and policy.rebasing and sandboxed and policy.mode == "auto":
        return None
    leaves = policy.sandbox and not sandboxed
    needs_leave = leaves and (bool(part.client) or part.kind in ("opaque", "git", "history"))
    kinds = ["unsandboxed"] if needs_leave else ["bash", "unsandboxed"]
    if any(policy.allow.match(kind, part.text, exactly=bool(part.danger)) for kind in kinds):
        return None
    if any(policy.allow.match(kind, whole, exactly=True) for kind in kinds):
        return None
    if part.queries and not part.danger:
        reason = f"`{one_line(part.text)}` only reads, {'outside the sandbox and ' if leaves else ''}with your login."
        return None if policy.allow.match("query", part.client) else Concern(reason, f"query({part.client})")
    if leaves and part.kind == "remote":
        reason = f"{part.danger}, and " if part.danger else ""
        reason += f"{LEAVES}, with your credentials"
    elif part.danger:
        reason = part.danger
    elif part.kind == "history":
        reason = "rewrites history"
    elif leaves:
        reason = LEAVES
    elif not sandboxed and not (policy.contained and part.kind != "remote"):
        reason = "may change things, and there is no sandbox"
    elif part.kind == "opaque" and beside_git:
        reason = "could write to .git, since it shares a call with a git command that does"
    elif policy.mode == "ask":
        reason = "may change things"
    else:
        return None
    return Concern(f"`{one_line(part.text)}` {reason}.", f"{kinds[0]}({_pattern_for(part, whole)})")


def _pattern_for(part: Part, whole: str) -> str:
    """The program and its subcommand, so that the rule covers similar commands."""
    words = part.words
    if not words or part.danger:
        return literal(part.text)
    if _NEVER_WIDENED.fullmatch(words[0].rpartition("/")[2]) and all(word.startswith("-") for word in words[1:]):
        return literal(whole)  # it takes its code from a pipe or a here-document
    if part.kind == "history" and words[1:2] == ("commit",):
        return "git commit --amend *" if words[2:3] == ("--amend",) else literal(part.text)
    if part.client:
        prefix = " ".join(subcommand_of(words))
        return f"{literal(prefix)} *" if prefix and f"{part.text} ".startswith(f"{prefix} ") else literal(part.text)
    takes_name = words[1:2] in (("-m",), ("run",), ("exec",))
    stem = words[: 3 if takes_name else 2]
    if not (len(stem) > 1 + takes_name and re.fullmatch(r"[a-z][\w:-]*", stem[-1])):
        stem = words[:1]
    risky = _NEVER_WIDENED.fullmatch(stem[-1].rpartition("/")[2]) or stem[0] in ("rm", "mv", "cp", "sudo")
    prefix = " ".join(stem)
    return literal(part.text) if risky or not f"{part.text} ".startswith(f"{prefix} ") else f"{literal(prefix)} *"
