"""Suggests a tier from the words of a task. It only suggests: a wrong guess costs the person one key."""

import re

from agent.model import Tier

READ_CHARACTERS = 2_000  # the ask comes first; what follows is mostly pasted logs and code
SHORT_WORDS = 25  # a longer brief for a chore has conditions attached

_HARD = re.compile(
    r"\b(architect\w*|redesign|design (?:a|an|the)|race conditions?|deadlocks?|concurren\w+|memory leaks?|root cause"
    r"|intermittent\w*|flaky|vulnerabilit\w+|security (?:audit|review)|migrat(?:e|ion)|trade-?offs?|prove"
    r"|(?:across|throughout) the (?:whole |entire )?(?:code ?base|repo\w*|project))\b"
)
_CHORE = re.compile(
    r"\b(typos?|spelling|renam(?:e|ing)|reformat|format|lint|bump|docstrings?|comments?|changelog|commit message"
    r"|summari[sz]e|where (?:is|are)|what (?:is|does)|which files?|list)\b"
)
_WORK = re.compile(r"\b(implement|build|refactor|debug|bugs?|crash\w*|fail\w*|errors?|why|tests?|features?|support)\b")


def suggest_tier(text: str) -> tuple[Tier, str]:
    """The tier, and the reason in a few words."""
    text = text[:READ_CHARACTERS].lower()
    hard, chore = _HARD.search(text), _CHORE.search(text)
    is_small = len(text.split()) <= SHORT_WORDS and not _WORK.search(text)
    if chore and is_small and not (hard and hard.start() < chore.start()):
        return "fast", f"a short, routine task (“{chore[0]}”)"
    if hard:
        return "deep", f"it needs long reasoning (“{hard[0]}”)"
    return "standard", "everyday coding"
