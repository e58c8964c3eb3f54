"""What pauses add to the bill: plays the product's lifetime policy over recorded timings, at Sonnet 5.6 prices.

python -m bench.pauses [FILE]
"""

import argparse
import json
import math
import random
from collections import Counter
from collections.abc import Sequence
from pathlib import Path

from agent.model import CacheRules, Rates
from harness.cost.lifetime import Pause, Terms, play, prefers_hour, terms_for
from harness.settings.schema import CacheSettings

RECORDING = Path(__file__).parent / "yardstick" / "pauses.json"
RATES = Rates(input=2, output=10, read=0.10, write=2.5, write_long=4)
RULES = CacheRules("markers", 300, 3600, 512, can_refresh=True)
POLICIES = {
    "fixed 5m": CacheSettings(lifetime="5m", refresh=False),
    "fixed 1h": CacheSettings(lifetime="1h", refresh=False),
    "auto": CacheSettings(),
    "auto, no refresh": CacheSettings(refresh=False),
}
PARTS = ("rewrites", "refreshes", "wasted", "premium")
TARGETS = {"fixed 5m": 0.40, "fixed 1h": 0.60}
SPLITS = 100

# For each request: seconds since the one before, its prompt in thousands of tokens, and 1 if a message started it.
Recording = Sequence[Sequence[float]]


def added(session: Recording, settings: CacheSettings) -> dict[str, float]:
    """Dollars beyond a five-minute cache that never lapses. `wasted` are the refreshes after the last message."""
    short, long = (terms_for(RATES, RULES, settings, long) for long in (False, True))
    assert short and long
    terms: Terms = short
    parts = dict.fromkeys(PARTS, 0.0)
    pauses: list[Pause] = []
    before = written = 0
    for gap, thousands, by_user in session:
        size = round(thousands * 1000)
        kept = before if size >= before else 0  # a smaller prompt was compacted, and is new under every policy
        refreshes, warm = play(terms, gap, working=not by_user)
        parts["refreshes"] += refreshes * before * RATES.read
        read = kept * warm
        if not read:  # as in a session, the choice rests on the requests before this one
            hour = settings.lifetime == "auto" and prefers_hour(short, long, pauses, written, size)
            terms = long if hour or settings.lifetime == "1h" else short
        parts["rewrites"] += (kept - read) * (RATES.write - RATES.read)
        parts["premium"] += (size - read) * (terms.write - RATES.write)
        pauses.append(Pause(gap, kept, not by_user))
        before, written = size, written + size - kept
    parts["wasted"] = play(terms, math.inf, working=False)[0] * before * RATES.read
    return {name: dollars / 1e6 for name, dollars in parts.items()}


def main() -> int:
    parser = argparse.ArgumentParser(prog="python -m bench.pauses", description="Play the lifetime policy over pauses.")
    parser.add_argument("file", nargs="?", type=Path, default=RECORDING)
    path = parser.parse_args().file
    try:
        sessions = json.loads(path.read_bytes())["sessions"]
    except (OSError, ValueError, LookupError, TypeError) as error:
        parser.error(f"cannot read sessions from {path}: {error!r}")
    results = {name: [added(session, settings) for session in sessions] for name, settings in POLICIES.items()}
    print(f"{len(sessions)} sessions, {sum(map(len, sessions))} requests. Dollars that pauses add:")
    print(f"{'':18}" + "".join(f"{name:>11}" for name in (*PARTS, "total")))
    for name, each in results.items():
        sums = Counter({part: sum(parts[part] for parts in each) for part in PARTS})
        print(f"{name:18}" + "".join(f"{dollars:11.2f}" for dollars in (*sums.values(), sums.total())))

    def ratio(baseline: str, chosen: Sequence[int]) -> float:
        ours, theirs = (sum(sum(results[name][at].values()) for at in chosen) for name in ("auto", baseline))
        return ours / theirs if theirs else math.inf

    everything, dice = range(len(sessions)), random.Random(0)
    halves = [dice.sample(everything, len(sessions) // 2) for _ in range(SPLITS)]
    for baseline, target in TARGETS.items():
        spread = sorted(ratio(baseline, half) for half in halves)
        odd, even = ratio(baseline, everything[::2]), ratio(baseline, everything[1::2])
        print(
            f"auto / {baseline}: {ratio(baseline, everything):.3f} (target {target:.2f}); "
            f"odd and even sessions {odd:.3f} and {even:.3f}; "
            f"nine in ten random halves {spread[SPLITS // 20]:.2f} to {spread[-SPLITS // 20 - 1]:.2f}"
        )
    return int(any(ratio(baseline, everything) > target for baseline, target in TARGETS.items()))


if __name__ == "__main__":
    raise SystemExit(main())
