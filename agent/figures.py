"""Tokens, bytes, dollars, times and counts, written short."""

from collections.abc import Sequence

HEIGHTS = "▁▂▃▄▅▆▇█"


def show_tokens(count: float) -> str:
    if abs(count) < 1000:
        return str(round(count))
    size, unit = (count / 1e6, "M") if abs(count) >= 999_500 else (count / 1e3, "k")
    return f"{size:.{0 if abs(size) >= 100 else 1}f}".removesuffix(".0") + unit


def show_bytes(count: int) -> str:
    for size, unit in ((1e9, "GB"), (1e6, "MB"), (1e3, "KB")):
        if count >= size:
            return f"{count / size:.1f} {unit}"
    return f"{count} B"


def show_dollars(dollars: float | None) -> str:
    if dollars is None:
        return "$?"
    size = abs(dollars)
    if 0 < dollars < 0.00005:
        return "<$0.0001"
    return f"{'-' if dollars < 0 else ''}${size:.{2 if size >= 10 or not size else 3 if size >= 0.01 else 4}f}"


def show_cost(dollars: float | None) -> str:
    """Of work that has been done, or is to be."""
    return "free" if dollars == 0 else show_dollars(dollars)


def show_seconds(seconds: float) -> str:
    if (whole := round(seconds)) < 60:
        return f"{seconds:.{1 if whole < 10 else 0}f}".removesuffix(".0") + "s"
    if whole < 3600:
        return "{}m {}s".format(*divmod(whole, 60))
    hours, minutes = divmod(round(whole / 60), 60)
    return f"{hours}h {minutes}m" if hours < 48 else f"{round(hours / 24)} days"


def show_bars(sizes: Sequence[float]) -> str:
    """One character for each, on the scale of the largest."""
    largest = max(sizes, default=0) or 1
    return "".join(HEIGHTS[round(size / largest * (len(HEIGHTS) - 1))] for size in sizes)


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def first_few(things: Sequence[object], most: int) -> str:
    return ", ".join(map(str, things[:most])) + (f" and {len(things) - most} more" if len(things) > most else "")
