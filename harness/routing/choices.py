"""The choice of a model, before the first message pins it."""

from __future__ import annotations

from typing import TYPE_CHECKING

from msgspec import Struct
from msgspec.structs import replace

from agent.model import TIERS, Rates, Tier
from harness.errors import UserError
from harness.routing.endpoints import choose, resolve, tier_named, tier_refs
from harness.settings.schema import Settings

if TYPE_CHECKING:
    from harness.session.session import Session


class Offer(Struct, frozen=True):
    tier: Tier
    ref: str
    rates: Rates | None
    selected: bool


async def offers(session: Session) -> list[Offer]:
    """The three tiers at the session's endpoint. Contacts nothing. Raises UserError when there is no provider."""
    ref, chosen = current(session)
    refs = {tier: ref_for(session, tier) for tier in TIERS}
    # Where several tiers are one model, only one of them is selected.
    chosen = chosen or next((tier for tier in (session.settings.tier, *TIERS) if refs[tier] == ref), None)
    models = {tier: await session.connections.describe(refs[tier]) for tier in TIERS}
    return [
        Offer(tier, refs[tier], model.price.base if model and model.price else None, tier == chosen)
        for tier, model in models.items()
    ]


def select(session: Session, tier_or_model: str) -> None:
    if session.history.pin:
        raise UserError("This session's model is pinned. /model prices a change, and /new starts a task on any tier.")
    settings = with_choice(session.settings, tier_or_model, ref_for(session, tier_or_model))
    choose(settings)
    session.settings = settings


def current(session: Session) -> tuple[str, Tier | None]:
    pin = session.history.pin
    return (pin.model.ref, pin.tier) if pin else choose(session.settings)


def ref_for(session: Session, tier_or_model: str) -> str:
    pin, settings = session.history.pin, session.settings
    within = pin.model.ref if pin else resolve(settings, settings.model) if settings.model else None
    return resolve(settings, tier_or_model, within)


def with_choice(settings: Settings, name: str, ref: str) -> Settings:
    """Settings that start on `ref`. A tier keeps its name, and all three stay at that endpoint."""
    tier = tier_named(name)
    if tier is None:
        return replace(settings, model=ref)
    tiers = tier_refs(settings, resolve(settings, settings.model)) if settings.model else settings.tiers
    return replace(settings, model=None, tier=tier, tiers=tiers | {tier: ref})
