"""Standbys: which are allowed, what they are sent, and when the pinned model takes over again."""

from typing import NamedTuple

from msgspec.structs import replace

from agent.model import Dialect, Model
from agent.provider import Reply, Request
from harness.cost.prices import own_settings, same_model
from harness.errors import UserError
from harness.requests.endpoints import dialect_of, resolve
from harness.settings.schema import Settings

PROTOCOL_NAMES: dict[Dialect, str] = {"messages": "Messages", "responses": "Responses", "chat": "Chat Completions"}


class Outage(NamedTuple):
    standby: str
    failed_at: float  # when the pinned model last failed


def standbys(settings: Settings, ref: str) -> list[str]:
    """In order. Raises UserError for one that could not carry on the same history."""
    refs = [resolve(settings, name, ref) for name in own_settings(settings, ref).standby]
    for standby in refs:
        ours, theirs = dialect_of(settings, ref), dialect_of(settings, standby)
        if ours != theirs:
            raise UserError(
                f"{standby} cannot stand by for {ref}: its tool calls are in the {PROTOCOL_NAMES[theirs]} format, "
                f"not {PROTOCOL_NAMES[ours]}. The best standby is the same model at another URL."
            )
    return [standby for standby in dict.fromkeys(refs) if standby != ref]


def check_standbys(settings: Settings) -> None:
    for name, own in settings.models.items():
        if own.standby:
            try:
                ref = resolve(settings, name)
            except UserError:
                continue  # a bare id, whose endpoint is known only once it is in use
            standbys(settings, ref)


def goes_back(outage: Outage, now: float, cooldown_s: float, *, pinned_warm: bool, at_boundary: bool) -> bool:
    """In mid-task, a return to a cold cache would pay for the whole prefix once more."""
    return now >= outage.failed_at + cooldown_s and (pinned_warm or at_boundary)


def was_swapped(asked: Model, reply: Reply, usual_name: str | None) -> bool:
    """A server may call an unlisted model what it likes, such as by its file, so there only a change of name counts."""
    expected = usual_name or (asked.id if asked.price and not asked.local else None)
    if reply.gateway_fallback or not reply.served or expected is None:
        return reply.gateway_fallback
    return not (same_model(reply.served, expected) or same_model(reply.served, asked.base or asked.id))


def shares_thinking(pinned: Model, standby: Model) -> bool:
    """Plain reasoning is text to any server. Claude's is signed for a model, and OpenAI's sealed for an account."""
    if pinned.dialect == "chat" and not (pinned.thinking or standby.thinking):
        return True
    return pinned.dialect != "responses" and same_model(pinned.base or pinned.id, standby.base or standby.id)


def for_standby(request: Request, standby: Model) -> Request:
    messages = request.messages
    if not shares_thinking(request.model, standby):
        messages = [message.without_thinking() for message in messages]
    longest = min(request.max_output, standby.max_output)
    return replace(request, model=standby, messages=messages, max_output=longest)
