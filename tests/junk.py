"""Wrong values, for every place in a piece of JSON."""

JUNK = [None, True, -1, 10**30, 1.5, float("nan"), "", " ", "x", "\ud800", [], [None], ["x"], [{}], {}, {"type": 1}]


def slots(value):
    """Each list or object within `value`, with each of its keys."""
    for key in value if isinstance(value, dict) else range(len(value)) if isinstance(value, list) else ():
        yield value, key
        yield from slots(value[key])


def spoil(value, dice, count):
    """Put junk in `count` places of `value`."""
    for holder, key in dice.sample(list(slots(value)), count):
        holder[key] = dice.choice([*JUNK, "\0\x1b]0;title\x07", 10**400, -(10**9), float("inf")])
    return value
