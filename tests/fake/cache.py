"""The three kinds of prompt cache: Claude's markers, GPT's breakpoints, and a local server's longest prefix."""

import itertools
from dataclasses import dataclass

_LOOK_BACK = 20
_GPT_LIFETIME_S = 1800


@dataclass
class Usage:
    uncached: int
    read: int = 0
    write: int = 0
    write_long: int = 0
    output: int = 0

    @property
    def prompt(self):
        return self.uncached + self.read + self.write


class Cache:
    def __init__(self):
        self.entries = {}  # hash of a prefix: when it expires, and its lifetime

    def use(self, seen, body, spec, now):
        blocks = seen.blocks
        upto = [0, *itertools.accumulate(block.tokens for block in blocks)]
        prefixes = _prefixes(seen, body)
        if not spec.vendor:
            hit = next((at for at in reversed(range(len(blocks))) if prefixes[at] in self.entries), -1)
            self.entries |= dict.fromkeys(prefixes[hit + 1 :], (float("inf"), 0))
            return Usage(upto[-1] - upto[hit + 1], upto[hit + 1])
        points, near = (_claude_points if spec.vendor == "anthropic" else _gpt_points)(seen, body)
        live = [at for at in near if self.entries.get(prefixes[at], (0, 0))[0] > now]
        for at in live:
            lifetime = self.entries[prefixes[at]][1]
            self.entries[prefixes[at]] = now + lifetime, lifetime
        done = upto[max(live, default=-1) + 1]
        usage = Usage(0, done)
        for at, lifetime in sorted(points.items()):
            if upto[at + 1] >= spec.minimum and upto[at + 1] > done:
                usage.write += upto[at + 1] - done
                usage.write_long += (upto[at + 1] - done) * (lifetime == 3600)
                done = upto[at + 1]
            if upto[at + 1] >= spec.minimum and at not in live:
                self.entries[prefixes[at]] = now + lifetime, lifetime
        usage.uncached = upto[-1] - done
        return usage


def settings_of(body):
    """What stands between the system text and the messages in the cache's key."""
    effort = body.get("output_config") or body.get("reasoning", {}).get("effort") or body.get("reasoning_effort")
    return repr((body.get("thinking"), effort, body.get("tool_choice")))


def _prefixes(seen, body):
    prefix = hash((seen.model, body.get("prompt_cache_key"), body.get("service_tier"), body.get("speed")))
    settings, prefixes = settings_of(body), []
    for block in seen.blocks:
        prefix = hash((prefix, block.digest, block.role in ("tools", "system") or settings))
        prefixes.append(prefix)
    return prefixes


def _claude_points(seen, body):
    near = set()
    for at in seen.marks:
        positions = 1
        while at >= 0 and positions <= _LOOK_BACK:
            near.add(at)
            kind = seen.blocks[at].kind
            positions += kind not in ("call", "result") or kind != seen.blocks[at - 1].kind  # a run is one position
            at -= 1
    return seen.marks, near


def _gpt_points(seen, body):
    blocks, points = seen.blocks, dict(seen.marks)
    if body.get("prompt_cache_options", {}).get("mode") != "explicit":
        points[len(blocks) - 1 - (blocks[-1].kind == "effort")] = _GPT_LIFETIME_S
    following = [*(block.kind for block in blocks[1:]), None]
    inputs = [at for at, block in enumerate(blocks) if block.role == "user"]
    ends = [at for at in inputs if not blocks[at].kind == following[at] == "result"]
    leading = [at for at, block in enumerate(blocks) if block.role == "system"][-1:]
    return points, {*points, *ends[-_LOOK_BACK - 1 :], *leading}


def miss_reason(seen, settings, earlier, earlier_settings):
    """The provider's diagnosis of how a request differs from the one that it names."""
    if seen.model != earlier.model:
        return "model_changed"
    if seen.extends(earlier):
        changed = "unavailable" if seen.dialect == "messages" else "reasoning_effort_changed"
        return changed if settings != earlier_settings else None
    pairs = itertools.zip_longest(seen.blocks, earlier.blocks)
    roles = next({block.role for block in pair if block} for pair in pairs if pair[0] != pair[1])
    if "tools" in roles:
        return "tools_changed"
    if seen.dialect == "responses":
        return "input_changed"
    return "system_changed" if "system" in roles else "messages_changed"
