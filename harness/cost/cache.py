"""What the log says about the provider's cache."""

from harness.log.history import History


def expires_at(history: History) -> float | None:
    """When this agent's cached prefix lapses. None before any request, or where no lifetime is documented."""
    last = next((charge for charge in reversed(history.charges) if not charge.agent and not charge.error), None)
    return last.started + last.lifetime_s if last and last.lifetime_s else None
