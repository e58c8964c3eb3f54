"""The screen that an import shows: what the session cost where it began, and the price of going on here."""

import itertools
import textwrap
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

from agent.figures import counted, show_dollars, show_tokens
from agent.model import Model, Price
from agent.text import one_line
from harness.cost.misses import SLACK, extra_dollars
from harness.cost.prices import prompt_dollars, total
from harness.cost.report_text import sparkline, table
from harness.importing.archive import Archive
from harness.importing.condense import Condensed
from harness.importing.foreign import Billed, ForeignLog
from harness.log.history import size_of

WIDTH, LABELS = 76, 14
PREFIX_TOKENS = 2_300  # the built-in system text and tools; a project's rules add to it
SOURCES = {"output": "results", "reply": "replies and calls", "user": "your messages"}
Models = Mapping[str, Model | None]  # by the name in the other agent's log


class _Missed(NamedTuple):
    cause: str
    dollars: float | None


def account(
    log: ForeignLog, models: Models, archive: Archive, kept: Condensed, tiers: Mapping[str, Model | None]
) -> str:
    requests = list(log.requests.values())
    steps = [request for request in requests if request.kind == "step"]
    rows = _spending(requests, steps, models) if requests else [("It cost", "an unknown amount: its log has no usage")]
    sizes = [step.usage.prompt for step in steps]
    if sizes:
        compacted = f", with {counted(log.compactions, 'compaction')}" if log.compactions else ""
        rows += [
            ("Its window", f"up to {show_tokens(max(sizes))} tokens{compacted}"),
            ("", sparkline(sizes, WIDTH - LABELS)),
        ]
    everything = sum(archive.characters.values())
    shares = (f"{name} {archive.characters[source] / everything:.0%}" for source, name in SOURCES.items())
    rows.append(("Filled by", ", ".join(shares)))
    tokens = PREFIX_TOKENS + size_of(kept.items)
    here = [("In Plimsoll", f"about {show_tokens(tokens)} tokens: {kept_in_words(archive, kept)}")]
    prices = table([("To continue here", "first request", "each one after"), *_going_on(tiers, tokens)])
    foot = "Those are prompt prices, before replies and new results. Nothing was sent."
    return "\n\n".join([_labelled(rows), _labelled(here), prices, foot])


def kept_in_words(archive: Archive, kept: Condensed) -> str:
    said = archive.items["user"]
    messages = (
        f"{kept.verbatim:,} of your {said:,} messages" if kept.verbatim < said else f"your {counted(said, 'message')}"
    )
    older = f", and {kept.shortened} more with results behind pointers" if kept.shortened else ""
    return f"{messages} word for word, the newest {counted(kept.whole, 'step')} whole{older}. Search finds all of it."


def _spending(requests: Sequence[Billed], steps: Sequence[Billed], models: Models) -> list[tuple[str, str]]:
    dollars = total(_dollars(request, models[request.model]) for request in requests)
    listed = sum(request.kind != "rest" for request in requests)
    names = ", ".join(one_line(name, 40) for name, _ in Counter(request.model for request in requests).most_common(3))
    amount = (
        "an unknown amount, since a model has no price,"
        if dollars is None
        else f"{show_dollars(dollars)} at list prices,"
    )
    summed = total(_dollars(request, models[request.model]) for request in requests if request.kind == "rest")
    others = (
        f"; {show_dollars(summed)} of it was for other requests, which its log gives only as a total" if summed else ""
    )
    missed = list(_misses(steps, models))
    extra = total(miss.dollars for miss in missed)
    share = f"{show_dollars(extra)} of that ({extra / dollars:.0%}): " if dollars and extra else ""
    causes = ", ".join(f"{count:,} {cause}" for cause, count in Counter(miss.cause for miss in missed).most_common())
    return [
        ("It cost", f"{amount} in {counted(listed, 'request')} to {names}{others}"),
        ("Cache misses", share + causes or "none"),
    ]


def _dollars(request: Billed, model: Model | None) -> float | None:
    if not model or not model.price:
        return request.usage.billed
    # A sum of many requests is no long prompt, and is not priced as one.
    return (Price(model.price.base) if request.kind == "rest" else model.price).dollars(request.usage)


def _misses(steps: Sequence[Billed], models: Models) -> Iterator[_Missed]:
    """Each step that read less from the cache than the one before had sent. What a compaction rewrote is no miss."""
    for before, step in itertools.pairwise(steps):
        model, usage = models[step.model], step.usage
        rules = model.cache if model else None
        tokens = min(before.usage.prompt, usage.prompt) - (usage.read or 0)
        if step.compactions != before.compactions or tokens <= SLACK[rules.style if rules else "automatic"]:
            continue
        if rules and before.usage.prompt < rules.minimum:
            continue
        lifetime = rules and (rules.long_lifetime_s if before.usage.write_long else rules.lifetime_s)
        if step.model != before.model:
            cause = "after a change of model"
        else:
            cause = "after a pause" if lifetime and step.at - before.at > lifetime else "with no cause in the log"
        yield _Missed(cause, extra_dollars(model.price if model else None, usage, tokens))


def _going_on(tiers: Mapping[str, Model | None], tokens: int) -> Iterator[tuple[str, str, str]]:
    for name, model in tiers.items():
        first, later = (prompt_dollars(model, tokens, read) if model else None for read in (0, tokens))
        yield one_line(name, 44), show_dollars(first), show_dollars(later)


def _labelled(rows: Sequence[tuple[str, str]]) -> str:
    indent = " " * LABELS
    return "\n".join(
        textwrap.fill(text, WIDTH, initial_indent=label.ljust(LABELS), subsequent_indent=indent, break_on_hyphens=False)
        for label, text in rows
    )
