"""A stored value in one line, so that the model can tell what it holds without opening it."""

import csv
import re
from pathlib import Path

import msgspec

from agent.text import one_line
from tools.encoding import SAMPLE_BYTES, is_binary

PARSED_JSON_BYTES = 4_000_000  # parsing more would hold up the step
WIDTH = 160
KEYS_SHOWN = 10
SIGNATURES = {
    b"\x89PNG": "PNG image",
    b"\xff\xd8\xff": "JPEG image",
    b"%PDF": "PDF document",
    b"PK\x03\x04": "zip archive",
    b"\x1f\x8b": "gzip data",
    b"\x7fELF": "ELF program",
    b"SQLite format 3": "SQLite database",
    b"\x93NUMPY": "NumPy array",
}


def describe(file: Path) -> tuple[str, str]:
    """The value's kind, and its shape."""
    with file.open("rb") as opened:
        sample = opened.read(SAMPLE_BYTES)
    if is_binary(sample):
        known = next((name for start, name in SIGNATURES.items() if sample.startswith(start)), None)
        return "binary", known or f"starts with {sample[:8].hex(' ')}"
    text = sample.decode("utf-8-sig", errors="replace").lstrip()
    if text.startswith(("{", "[")) and (shape := _json_shape(file, text)):
        return "json", one_line(shape, WIDTH)
    if columns := _columns(text.splitlines()[:6]):
        return "csv", one_line("columns " + ", ".join(columns), WIDTH)
    return "text", f'starts "{one_line(text, 50)}"'


def _json_shape(file: Path, start: str) -> str | None:
    if file.stat().st_size > PARSED_JSON_BYTES:
        keys = list(dict.fromkeys(re.findall(r'"([^"\\]{1,40})"\s*:', start)))[:KEYS_SHOWN]
        return f"{'array' if start[0] == '[' else 'object'}, first keys {', '.join(keys)}" if keys else None
    for candidate, suffix in ((file.read_text("utf-8-sig", "replace"), ""), (start.partition("\n")[0], " a line")):
        try:
            return _shape(msgspec.json.decode(candidate), 3) + suffix
        except (ValueError, RecursionError):
            continue
    return None


def _shape(value: object, depth: int) -> str:
    if isinstance(value, list):
        return f"[{len(value)} x {_shape(value[0], depth - 1)}]" if value and depth else f"[{len(value)}]"
    if isinstance(value, dict):
        inner = [f"{key}: {_shape(value[key], depth - 1)}" for key in list(value)[:KEYS_SHOWN]] if depth else []
        return "{" + ", ".join(inner + ["…"] * (len(value) > len(inner))) + "}"
    return "null" if value is None else type(value).__name__


def _columns(lines: list[str]) -> list[str]:
    for delimiter in ",\t;" if len(lines) > 2 else "":
        rows = list(csv.reader(lines[:-1], delimiter=delimiter))
        if len(rows[0]) > 1 and all(len(row) == len(rows[0]) for row in rows) and max(map(len, rows[0])) <= 40:
            return rows[0]
    return []
