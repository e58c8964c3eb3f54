"""Where a request asks the provider to cache. The encoders add the markers on the fixed prefix."""

from agent.provider import CachePlan, Purpose
from harness.cost.cache import Cached

KEY = "plimsoll"  # OpenAI shares nothing between keys, so every session and subagent uses the same one


def cache_plan(purpose: Purpose, shared: int, held: Cached, now: float, long: bool) -> CachePlan:
    """For a request that begins with the first `shared` items of the window."""
    step = held.step if held.step and 0 < held.step.sent <= shared else None
    marks = set()
    # A marker where the last step ended finds its entry, however wide the step since. A cold checkpoint goes
    # without: it would pay to write a history that it is about to replace.
    if step and (purpose != "checkpoint" or held.warm(now)):
        marks.add(step.sent - 1)
    if purpose in ("step", "refresh"):
        marks.add(shared - 1)
    return CachePlan(tuple(sorted(marks)), long, KEY, step.response_id if step else None)
