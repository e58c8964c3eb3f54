"""The rungs that a task climbs until its check passes, and what each may cost."""

from collections.abc import Iterator, Sequence
from itertools import pairwise

from msgspec import Struct

from agent.figures import show_dollars
from agent.model import Effort, Model, Tier
from harness.cost.prices import usual_task_dollars
from harness.log.entries import Pin
from harness.requests.connections import Connections
from harness.requests.endpoints import endpoint_of, tier_named
from harness.requests.tiers import current_model, ref_across
from harness.settings.schema import Settings

ROUNDS = 2  # of a rung. A second is cheap on its warm cache; after that, a clean start does better
EFFORTS: tuple[Effort, ...] = ("low", "medium", "high")  # most tasks pass at the first, for about half the price
SHARE = 0.5  # of a usual task on the next model: a rung that has spent this can no longer save much
TOO_CLOSE = 0.4  # a model at this share of the next one's price fails too often to pay for its tries


class Rung(Struct, frozen=True):
    ref: str
    tier: Tier | None
    effort: Effort | None
    usual_dollars: float | None  # for a task

    def __str__(self) -> str:
        tier, effort = f"{self.tier}, " if self.tier else "", f" at {self.effort} effort" if self.effort else ""
        return f"{tier}{self.ref.partition('/')[2]}{effort}"


async def rungs_of(settings: Settings, pin: Pin | None, connections: Connections, chosen: Effort | None) -> list[Rung]:
    """With one model they are its efforts, or plain new tries if it has none or the user has `chosen` one."""
    named = [(ref_across(settings, pin, name), tier_named(name)) for name in settings.ladder]
    rungs = []
    for ref, tier in named or [current_model(settings, pin)]:
        endpoint_of(settings, ref).require_key()
        model = await connections.describe(ref) or (await connections.open(ref)).model
        efforts = [chosen if chosen in model.efforts else None] if len(named) > 1 else _efforts(model, chosen)
        rungs += [Rung(ref, tier, effort, usual_task_dollars(model)) for effort in efforts]
    return rungs


def _efforts(model: Model, chosen: Effort | None) -> list[Effort | None]:
    rising: list[Effort | None] = [effort for effort in EFFORTS if effort in model.efforts]
    return rising if len(rising) > 1 and not chosen else [chosen] * len(EFFORTS)


def allowance(rung: Rung, following: Rung) -> float | None:
    """What it may spend before it gives way. Another effort of the same model is no cheaper a way to finish."""
    return SHARE * following.usual_dollars if following.usual_dollars and following.ref != rung.ref else None


def describe(rungs: Sequence[Rung]) -> Iterator[str]:
    for number, (rung, following) in enumerate(zip(rungs, [*rungs[1:], None], strict=True), 1):
        price = "free" if rung.usual_dollars == 0 else f"about {show_dollars(rung.usual_dollars)} for a usual task"
        most = allowance(rung, following) if following and rung.usual_dollars != 0 else None
        yield f"Rung {number}: {rung}: {price}" + (
            f". The next rung takes over after {show_dollars(most)}" if most else ""
        )


def too_close(rungs: Sequence[Rung]) -> Iterator[str]:
    for rung, following in pairwise(rungs):
        ours, theirs = rung.usual_dollars, following.usual_dollars
        if ours and theirs and rung.ref != following.ref and ours >= TOO_CLOSE * theirs:
            yield (
                f"{rung} costs {ours / theirs:.0%} of what {following} does. "
                "That is too close for a ladder to pay: starting on the second is likely to be cheaper."
            )
