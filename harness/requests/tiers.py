"""The choice of a model, before the first message pins it."""

from msgspec import Struct

from agent.messages import Json
from agent.model import TIERS, Rates, Service, Tier
from agent.providers.services import at_service
from harness.log.entries import Pin
from harness.requests.connections import Connections
from harness.requests.endpoints import resolve, starting_model, tier_named, tier_refs
from harness.settings.choices import Choices
from harness.settings.load import overlaid
from harness.settings.schema import Settings


class Offer(Struct, frozen=True):
    tier: Tier | None
    ref: str
    rates: Rates | None
    selected: bool


async def offers(settings: Settings, pin: Pin | None, connections: Connections) -> list[Offer]:
    """The three tiers at the session's endpoint, and its model if that is none of them. Contacts nothing."""
    ref, chosen = current_model(settings, pin)
    refs: dict[Tier | None, str] = {tier: ref_for(settings, pin, tier) for tier in TIERS}
    # Where several tiers are one model, only one of them is selected.
    chosen = chosen or next((tier for tier in (settings.tier, *TIERS) if refs[tier] == ref), None)
    refs.setdefault(chosen, ref)
    models = {tier: await connections.describe(ref) for tier, ref in refs.items()}
    service = current_service(settings, pin)
    prices = {tier: at_service(model, service).price if model else None for tier, model in models.items()}
    return [Offer(tier, refs[tier], price.base if price else None, tier == chosen) for tier, price in prices.items()]


def select_model(choices: Choices, tier_or_model: str) -> None:
    """Before the first message. A tier keeps its name, and all three stay at that endpoint."""
    settings, tier = choices.settings, tier_named(tier_or_model)
    ref = ref_for(settings, None, tier_or_model)
    changes: Json = {"model": ref}
    if tier:
        tiers = tier_refs(settings, resolve(settings, settings.model)) if settings.model else settings.tiers
        changes = {"model": None, "tier": tier, "tiers": tiers | {tier: ref}}
    starting_model(overlaid(settings, changes))  # refuses a model that has no key
    choices.choose(**changes)


def current_model(settings: Settings, pin: Pin | None) -> tuple[str, Tier | None]:
    return (pin.model.ref, pin.tier) if pin else starting_model(settings)


def current_service(settings: Settings, pin: Pin | None) -> Service:
    return pin.model.service if pin else settings.service or ("flex" if settings.flex else "standard")


def ref_across(settings: Settings, pin: Pin | None, tier_or_model: str) -> str:
    """For a fresh window, which may be at another endpoint: a tier that the user has set holds wherever it is."""
    own = {tier: resolve(settings, name) for tier, name in settings.tiers.items()}
    if (tier := tier_named(tier_or_model)) in own:
        return own[tier]
    is_an_exception = pin is not None and pin.model.ref in own.values()
    return ref_for(settings, None if is_an_exception else pin, tier_or_model)


def tier_above(settings: Settings, pin: Pin) -> Tier | None:
    """None at the top, and for a model that is no tier."""
    own = [at for at, tier in enumerate(TIERS) if ref_across(settings, pin, tier) == pin.model.ref]
    return next(iter(TIERS[own[-1] + 1 :]), None) if own else None


def ref_for(settings: Settings, pin: Pin | None, tier_or_model: str) -> str:
    within = pin.model.ref if pin else resolve(settings, settings.model) if settings.model else None
    return resolve(settings, tier_or_model, within)
