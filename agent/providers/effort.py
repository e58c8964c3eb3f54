"""Effort on the wire: the level at the head of a request, and the changes that some models take further down."""

import re

from agent.model import Effort, Model
from agent.provider import Request
from agent.providers.catalogue import vendor_id

_TAKES_CHANGES = re.compile(r"claude-(opus-5|(sonnet|haiku)-5-[5-9]|(fable|mythos)-5-[1-9]\b|[a-z]+-[6-9])|gpt-[6-9]")
_HIGH_BY_DEFAULT = re.compile(r"claude-(fable|mythos|opus-5(?!-\d\b)|sonnet-5-5)")


def moves_effort(model: Model) -> bool:
    """Whether a change of effort can be appended, which keeps the cache."""
    if not (model.first_party and model.takes("effort_changes") and model.takes("effort")):
        return False
    return bool(_TAKES_CHANGES.match(_name(model)))


def default_effort(model: Model) -> Effort:
    """What `default` stands for on a model that moves its effort, since an appended change must name a level."""
    return "high" if _HIGH_BY_DEFAULT.match(_name(model)) else "medium"


def _name(model: Model) -> str:
    return vendor_id(model.base or model.id) or ""


def leading_effort(request: Request) -> Effort | None:
    """The level at the head of the request. It is part of the cache's key."""
    model = request.model
    level = request.effort if moves_effort(model) else request.effort_now or request.effort
    if level is None and model.first_party and "none" in model.efforts:
        level = "medium"  # left to itself, such a model may not think at all
    return level if level in model.efforts and model.takes("effort") else None


def effort_changes(request: Request) -> dict[int, Effort]:
    """Each new level, by the index of the reply that it comes before. The reply that is asked for counts too."""
    if not moves_effort(request.model):
        return {}
    changes, level = {}, leading_effort(request)
    for index, wanted in enumerate([*(message.effort for message in request.messages), request.effort_now]):
        if wanted and wanted != level and wanted in request.model.efforts:
            changes[index] = level = wanted
    return changes
