"""The same model at another pace and price: OpenAI's flex, and both vendors' fast modes. Each has its own cache."""

from msgspec.structs import replace

from agent.model import Model, Price, Service

FLEX_FACTOR = 0.5  # of every rate, the cache's too
FLEX_WAIT_S = 900  # how long OpenAI's guide waits for a reply


def offers(model: Model, service: Service) -> bool:
    """Fast needs a listed price. The list lags on flex, so there the provider's refusal has the last word."""
    if service == "standard":
        return True
    has_it = model.dialect == "responses" if service == "flex" else model.fast_factor is not None
    return has_it and model.first_party and model.takes(service)


def price_factor(model: Model, service: Service) -> float:
    return {"standard": 1, "flex": FLEX_FACTOR, "fast": model.fast_factor or 1}[service]


def price_at(model: Model, service: Service) -> Price | None:
    return model.price and model.price.times(price_factor(model, service) / price_factor(model, model.service))


def at_service(model: Model, service: Service) -> Model:
    """At the standard one, if the model has no such service."""
    service = service if offers(model, service) else "standard"
    return model if service == model.service else replace(model, service=service, price=price_at(model, service))


def service_named(name: str) -> Service | None:
    """From a reply's `service_tier` or `speed`. None if it does not say."""
    return "flex" if name == "flex" else "fast" if name in ("fast", "priority") else "standard" if name else None
