"""What to do after a failed try: wait, move to the next model, or give up."""

from typing import NamedTuple

from msgspec.structs import replace

from agent.provider import ProviderError
from agent.providers.services import FLEX_WAIT_S
from harness.settings.schema import Retries

JITTER = 0.25  # so that subagents that failed together do not come back together


class Retry(NamedTuple):
    next_model: bool
    wait_s: float


def is_outage(error: ProviderError) -> bool:
    return error.kind in ("transient", "unreachable")


def for_flex(settings: Retries) -> Retries:
    """Flex refuses whenever it is short of capacity, so the tries go on for as long as a reply may take."""
    return replace(settings, attempts=settings.attempts + int(FLEX_WAIT_S // max(settings.longest_wait_s, 1)))


def after_failure(
    error: ProviderError, settings: Retries, *, failures: int, here: int, models: int, proven: bool, luck: float
) -> Retry | None:
    """None gives up. `failures` counts this request's, and `here` those in a row on this model; `luck` is 0 to 1.

    An address that has never answered (`proven` is false) is more likely wrong than down, so it gets few tries.
    """
    each = settings.before_standby + 1
    if error.kind == "unreachable" and not proven:
        allowed = each * models
    else:
        allowed = max(settings.attempts, each * models if models > 1 else 0)
    if failures >= allowed:
        return None
    asked = error.retry_after_s or 0
    if models > 1 and (here >= each or (asked > settings.cooldown_s and failures < models)):
        return Retry(True, 0)
    backoff = settings.first_wait_s * 2 ** min(failures - 1, 30) * (1 - JITTER * luck)
    return Retry(False, min(max(asked, backoff), settings.longest_wait_s))
