"""Entries of formats 1 and 2 as today's. They are migrated as they are read; the file and what is sent stay.

Format 1 told kinds apart by the wording of titles, origins and topics, so that wording is frozen here.
"""

from msgspec.structs import replace

from harness.log.entries import Entry, Item, ItemKind, Pin, Record, Rewrite, Stored

_KINDS: dict[tuple[str, str], ItemKind] = {
    ("checkpoint", "summary"): "summary",
    ("checkpoint", "newest step"): "folded_step",
    ("note", "cut off"): "cut_off",
    ("note", "reminder"): "reminder",
}


def migrated(entry: Entry) -> Entry:
    """A resumed log goes on with newer entries, which come back as they are."""
    match entry:
        case Pin() if entry.model.flex:
            return replace(entry, model=replace(entry.model, service="flex", flex=False))
        case Item():
            return _item(entry)
        case Rewrite():
            return replace(entry, window=tuple(part if isinstance(part, int) else _item(part) for part in entry.window))
        case Stored(tool="") if entry.origin.startswith(("bash ", "job ", "grep ")):
            return replace(entry, tool=entry.origin.partition(" ")[0])
        case Record(data=[kind, model]) if entry.topic.startswith("subagent "):
            name = entry.topic.removeprefix("subagent ")
            return replace(entry, topic="subagent", data={"name": name, "kind": kind, "model": model})
    return entry


def _item(item: Item) -> Item:
    if item.source == "rules":
        return replace(item, rule_file=item.rule_file or item.title)
    kind = _KINDS.get((item.source, item.title))
    return replace(item, kind=kind) if kind and not item.kind else item
