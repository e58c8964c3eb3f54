"""Secrets that nobody told us of, but that cannot be taken for anything else.

Every result is searched, so each search starts from a literal, which the regex engine finds at memory speed.
"""

import re
import string
from collections.abc import Container, Iterator
from typing import NamedTuple

from agent.text import plain
from harness.secrets.assignments import assigned_secrets
from harness.secrets.looks import is_stand_in, looks_random
from harness.secrets.names import SECRET_NAME, URL_PASSWORD
from harness.secrets.values import Secret, in_text

# The prefixes that issuers put on their tokens so that scanners can find them.
_TOKENS = {
    "GitHub token": r"gh[pousr]_[A-Za-z0-9]{30,}|github_pat_\w{40,}",
    "GitLab token": r"gl(?:pat|dt|rt|ptt|cbt|oas)-[\w.-]{20,}",
    "AWS key": r"(?:AKIA|ASIA)[A-Z0-9]{16}\b",
    "Google key": r"AIza[\w-]{35}|GOCSPX-[\w-]{24,}|ya29\.[\w.-]{30,}",
    "Slack token": r"(?:xox[abeprs]|xapp)-\d[A-Za-z0-9-]{15,}",
    "Stripe key": r"[sr]k_(?:live|test)_[A-Za-z0-9]{16,}|whsec_[A-Za-z0-9]{24,}",
    "npm token": r"npm_[A-Za-z0-9]{36}\b",
    "PyPI token": r"pypi-Ag[\w-]{50,}",
    "RubyGems key": r"rubygems_[a-f0-9]{48}",
    "Docker token": r"dckr_(?:pat|oat)_[\w-]{20,}",
    "SendGrid key": r"SG\.[\w-]{22}\.[\w-]{43}",
    "Shopify token": r"shp(?:at|ca|pa|ss)_[a-fA-F0-9]{32}",
    "DigitalOcean token": r"do[opr]_v1_[a-f0-9]{64}",
    "Vault token": r"hv[sb]\.[A-Za-z0-9][\w-]{23,}",
    "age key": r"AGE-SECRET-KEY-1[A-Z0-9]{58}",
    "signed token": r"eyJ[\w-]{10,500}+\.eyJ[\w-]{10,}\.[\w-]{20,}",
    # These could begin a name in code, so the rest must look random.
    "API key": r"(?:sk-|hf_|gsk_|xai-|pplx-|r8_|lin_api_|sntry[su]_|glsa_|dapi|tskey-)[\w-]{24,}",
    "bearer token": r"(?<=Bearer )[\w.~+/-]{24,}",
    "HTTP login": r"(?<=: Basic )[A-Za-z0-9+/]{20,}",
}
_LOOSE = ("API key", "bearer token")
_LABELS = list(_TOKENS)
_TOKEN = re.compile(
    rf"(?:(?<![A-Za-z0-9])|(?<=\\[nt])|(?<=\dm))(?:{'|'.join(f'({shape})' for shape in _TOKENS.values())})".encode()
)
_SHORTEST_TOKEN = 20
_IN_TOKENS = (string.ascii_letters + string.digits + "_.-").encode()
_SILHOUETTE = bytes(ord("x" if byte in _IN_TOKENS else " ") for byte in range(256))
_LONG_WORD = re.compile(b"x" * _SHORTEST_TOKEN + b"x*")
_EXAMPLE = re.compile(rb"(?i)example|x{8}|0{12}")

PRIVATE_KEY = "private key"
_KEY_MARKER = re.compile(rb"-----(BEGIN|END) [A-Z0-9 ]{0,20}PRIVATE KEY(?: BLOCK)?-----")
# What lies between two lines of a key may be quotes, an escaped newline, a diff's sign, a line number or a header.
_KEY_LINE = re.compile(rb"(?:(?!-----).){0,120}?([A-Za-z0-9+/=]{40,})", re.DOTALL)
_KEY_REST = re.compile(rb"(?<!\\)[A-Za-z0-9/][A-Za-z0-9+/]{2,}=*(?=(?:\W|\\[rn]|\s\d+\W)*$)")
_IN_KEYS = (string.ascii_letters + string.digits + "+/=").encode()
_KEY_SILHOUETTE = bytes(ord("x" if byte in _IN_KEYS else " ") for byte in range(256))
LONGEST_BYTES = 16_000  # of anything that is recognised whole; a large PGP key is the longest

_URL_PASSWORD = re.compile(URL_PASSWORD.encode())
_SHORTEST_PASSWORD = 6
_BASE64_SILHOUETTE = bytes(byte if byte == ord("\n") else mark for byte, mark in enumerate(_KEY_SILHOUETTE))
_NARROWEST = 60  # programs wrap at 60, 64 or 76. The second choice passes over a longer line, but for its end
_WRAPPED = re.compile(b"x" * _NARROWEST + rb"(?:(x{0,16}+\n)(?:x{%d}\1)*x*|x*(?=x{76}))" % _NARROWEST)
_DIFF_HEADER = re.compile(rb'diff --(?:git|cc) [^\n]{0,500}[/ ]([^/\s"\x1b]+)["\x1b\[m]*\r?\n')


class Sighting(NamedTuple):
    start: int
    end: int
    label: str


def find_shapes(data: bytes) -> Iterator[Sighting]:
    for find in (_tokens, private_keys, _url_passwords):
        yield from find(data)
    yield from (Sighting(*found) for found in assigned_secrets(data) if not _EXAMPLE.search(data, *found[:2]))


def wrapped_base64(data: bytes) -> Iterator[tuple[int, int, int]]:
    """The start, the end and the width of each block."""
    blocks = _WRAPPED.finditer(data.translate(_BASE64_SILHOUETTE))
    return ((*block.span(), _NARROWEST + len(block[1]) - 1) for block in blocks if block[1])


def in_diffs(data: bytes) -> Iterator[Secret]:
    """A diff of a secret file also shows its old values, which are no longer on disk."""
    for header in _DIFF_HEADER.finditer(data):
        if SECRET_NAME.fullmatch(_text(header[1])):
            section = data[header.end() : header.end() + LONGEST_BYTES].partition(b"diff --")[0]
            yield from in_text(plain(_text(section)), all_secret=True)


def known_key_lines(data: bytes, lines: Container[bytes]) -> Iterator[Sighting]:
    """Lines of known keys, shown without their markers. There are too many to search for one by one."""
    for run in _LONG_WORD.finditer(data.translate(_KEY_SILHOUETTE)):
        start, end = run.span()
        if data[start:end] in lines or data[(start := start + 1) : end] in lines:  # after a diff's plus, or `\\n`
            yield Sighting(start, end, PRIVATE_KEY)


def _tokens(data: bytes) -> Iterator[Sighting]:
    for word in _LONG_WORD.finditer(data.translate(_SILHOUETTE)):
        for found in _TOKEN.finditer(data, *word.span()):
            label = _LABELS[(found.lastindex or 0) - 1]
            if not _EXAMPLE.search(found[0]) and (label not in _LOOSE or looks_random(_text(found[0]))):
                yield Sighting(*found.span(), label)


def private_keys(data: bytes) -> Iterator[Sighting]:
    """Line by line, so that line numbers hold. Either marker is enough, since `head` or `tail` leaves only one."""
    for marker in _KEY_MARKER.finditer(data):
        start, end = marker.span()
        if marker[1] == b"BEGIN":
            spans = [(end + low, end + high) for low, high in _key_lines(data[end : end + LONGEST_BYTES])]
        else:
            backwards = data[max(0, start - LONGEST_BYTES) : start][::-1]
            spans = [(start - high, start - low) for low, high in _key_lines(backwards)]
            if spans and (short_line := _KEY_REST.search(data, spans[0][1], start)):
                spans.append(short_line.span())
        yield from (Sighting(low, high, PRIVATE_KEY) for low, high in spans)


def _key_lines(text: bytes) -> Iterator[tuple[int, int]]:
    position = 0
    while (line := _KEY_LINE.match(text, position)) and line[1] not in (line[1].lower(), line[1].upper()):
        position = line.end()
        yield line.span(1)


def _url_passwords(data: bytes) -> Iterator[Sighting]:
    for found in _URL_PASSWORD.finditer(data):
        kind = found.lastgroup or 0
        if (_could_be_password if kind == "password" else looks_random)(_text(found[kind])):
            yield Sighting(*found.span(kind), "URL password")


def _could_be_password(value: str) -> bool:
    """Stricter than for a value that is known: examples in code are words or templates."""
    bare = re.sub(r"%[0-9A-Fa-f]{2}", "", value)
    is_template = is_stand_in(value) or re.search(r"[{}\[\]]|^\d+,", value)
    return len(value) >= _SHORTEST_PASSWORD and not is_template and bool(re.search(r"\d\D|\D\d", bare))


def _text(data: bytes) -> str:
    return data.decode(errors="replace")
