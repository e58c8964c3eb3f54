"""Arithmetic on price lists. None means unknown, and spreads to every sum that it enters."""

import re
from collections.abc import Iterable

from msgspec.structs import replace

from agent.model import Model, Price, Rates, Usage
from agent.providers.catalogue import vendor_id
from agent.providers.services import price_factor
from harness.settings.schema import ModelSettings, Settings

_SNAPSHOT = re.compile(r"([-@](\d{8}|\d{4}-\d\d-\d\d|latest))?(:[a-z]+)?$")


def total(amounts: Iterable[float | None]) -> float | None:
    known = list(amounts)
    return None if None in known else sum(amount or 0.0 for amount in known)


def dollars_for(usage: Usage, price: Price | None) -> float | None:
    """What a gateway states comes before the price list."""
    return usage.billed if usage.billed is not None else price.dollars(usage) if price else None


def own_settings(settings: Settings, ref: str) -> ModelSettings:
    """What the user says about a model, under its ref, an alias or its bare id."""
    aliases = (alias for alias, target in settings.aliases.items() if target == ref)
    names = (ref, *aliases, ref.partition("/")[2])
    return next((settings.models[name] for name in names if name in settings.models), ModelSettings())


def repriced(model: Model, settings: Settings) -> Model:
    """A pinned model with the price that the user has set since it was logged."""
    own = own_settings(settings, model.ref).price if settings.models else None
    if own is None:
        return model
    # A cache rate that is left out stands to the input rate as it does in the price list.
    listed = model.price.base if model.price and model.price.base.input else Rates(1, 1, 1, 1, 1)
    read = own.input * listed.read / listed.input if own.read is None else own.read
    write = own.input * listed.write / listed.input if own.write is None else own.write
    long = max(write, own.input * listed.write_long / listed.input) if own.write_long is None else own.write_long
    price = Price(Rates(own.input, own.output, read, write, long))
    return replace(model, price=price.times(price_factor(model, model.service)))


def expected_usage(model: Model, tokens: int, read: int = 0, *, long: bool = False, output: int = 0) -> Usage:
    """The usage of a step of `tokens` that finds `read` of them in the cache."""
    if tokens < model.cache.minimum:
        return Usage(tokens, output=output, estimated=True)
    read = min(read, tokens)
    if model.cache.style == "automatic":
        return Usage(tokens - read, read, output=output, estimated=True)
    long = long and model.cache.long_lifetime_s is not None
    return Usage(0, read, tokens - read, (tokens - read) * long, output, estimated=True)


def prompt_dollars(model: Model, tokens: int, read: int = 0, *, long: bool = False) -> float | None:
    return model.price.dollars(expected_usage(model, tokens, read, long=long)) if model.price else None


def show_rates(rates: Rates | None) -> str:
    return f"${rates.input:.2f} in, ${rates.output:.2f} out a million tokens" if rates else "price unknown"


def service_terms(model: Model) -> str:
    factor = price_factor(model, model.service)
    rates = show_rates(model.price.base if model.price else None)
    return rates if factor == 1 else f"{rates}, {factor:.3g}× the standard price"


def same_model(one: str, other: str) -> bool:
    """A dated snapshot, a vendor's prefix or a gateway's spelling does not make another model."""
    return _plain_name(one) == _plain_name(other)


def _plain_name(name: str) -> str:
    name = vendor_id(name.lower()) or name.lower().rpartition("/")[2]
    return _SNAPSHOT.sub("", name, count=1).replace(".", "-").removesuffix("-0")


def usual_task_dollars(model: Model) -> float | None:
    """For comparing models before a task: 60 steps with a mean window of 60,000 tokens."""
    if model.price is None:
        return None
    steps, each = 60, Usage(0, 58_500, 1_500, output=500)
    return steps * model.price.dollars(each)
