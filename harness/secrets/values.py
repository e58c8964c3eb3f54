"""The secret values in a variable or a file, and where each can be masked without harm to ordinary text."""

import re
from collections.abc import Iterator
from typing import NamedTuple
from urllib.parse import unquote

from harness.secrets.looks import is_jumbled, is_passphrase, is_stand_in, looks_random, reads_as_words
from harness.secrets.names import (
    URL_PASSWORD,
    ends_in_secret,
    is_harmless_name,
    is_password_name,
    is_secret_name,
    is_secret_variable,
)

# One pattern for dotenv, INI, TOML, YAML, JSON and HCL. The value is a look-ahead, so pairs inside it are found too.
_PAIR = re.compile(
    r"""(?<![\w.-])(?P<name>[\w.-]{1,100})["']?[ \t]*[=:][ \t]*
    (?= "(?P<double>(?:[^"\\\n]|\\.)*)" | '(?P<single>[^'\n]*)' | (?P<bare>[^\s"'{\[][^\n]{0,2000}) )""",
    re.VERBOSE,
)
_OTHER_PASSWORDS = re.compile(
    r"""(?:^|\b(?:machine|login|account)[ \t]+\S+)[ \t]*(?P<word>\bpassword[ \t]+)(?P<netrc>[^\s=:]\S*)
    | <(?:password|passphrase)>(?P<xml>[^<\n]+) | ^[^:\s\#]+:(?:\d+|\*):[^:\n]+:[^:\n]+:(?P<pgpass>.+)""",
    re.VERBOSE | re.MULTILINE,
)
_URL_PASSWORD = re.compile(URL_PASSWORD)
_COMMENT = re.compile(r"(?:^|\s)#|^\s*;")
_COMMENT_REACH = 300  # characters back from a pair; a file of JSON may be one line
_BY_CHANCE = re.compile(r".{1,5}|\d{1,9}")  # too short to tell from other text
_IDENTIFIER = re.compile(r"[A-Za-z_.-]+\d{0,4}[A-Za-z_.-]*")
_PLACE = re.compile(r"\w+://.*|[\w./~-]+\.(?:json|pem|key|p8|p12|txt|ya?ml)")


class Secret(NamedTuple):
    label: str
    value: str
    before: str = ""  # a value that could be an ordinary word is masked only between these
    after: str = ""
    in_words: bool = False  # so it is not masked where it is part of a longer word


def in_variable(name: str, value: str) -> Iterator[Secret]:
    if not is_secret_variable(name, value):
        return
    yield from in_text(value)
    if is_secret_name(name):
        for line in value.strip().splitlines():
            if "\n" not in value.strip() or looks_random(line):
                yield from _named(name, line, f"{name}=")


def in_text(text: str, *, all_secret: bool = False) -> Iterator[Secret]:
    """In a file that is `all_secret`, such as `.env`, a random value counts whatever its name."""
    pairs = list(_pairs(_URL_PASSWORD.sub("://host", text)))  # or `user:password@host` would pass for one
    # A password for development is often the name of the project, its user or its database.
    names = {pair.value for pair in pairs if not is_secret_name(pair.name)} | set(re.findall(r"://([\w.-]+):", text))
    for found in _URL_PASSWORD.finditer(text):
        value = found["password"] or found["token"]
        if found["password"] or looks_random(value):
            for spelling in {value, unquote(value)}:
                yield from _password("URL password", spelling, ":", "@", is_name=value in names)
    for name, value, before, in_comment in pairs:
        if is_secret_name(name) and is_secret_variable(name, value):
            # A bare value may go on with other fields, or begin with the scheme of a header.
            parts = [re.split(r"[;&]\s*\w[\w ]*=|[;,]$", value)[0], re.sub(r"(?i)^(?:bearer|basic|token) ", "", value)]
            for secret in (each for part in {value, *parts} for each in _named(name, part, before, part in names)):
                if not (in_comment and (secret.before or " " in secret.value)):
                    yield secret
        elif all_secret and not is_harmless_name(name) and not re.search(r"[:\s]", value) and is_jumbled(value):
            yield from _password(name, value, before)
    for found in _OTHER_PASSWORDS.finditer(text):
        if not _in_comment(text, found.start(kind := found.lastgroup or 0)):
            before = found["word"] or text[found.start() : found.start(kind)]
            yield from _password("password", found[kind], before)
    if all_secret and re.fullmatch(r"[^\s=:#]+=*", whole := text.strip()):
        yield from (secret for secret in _password("key file", whole, "") if not secret.before)


class _Pair(NamedTuple):
    name: str
    value: str
    before: str  # the text that leads up to the value
    in_comment: bool


def _pairs(text: str) -> Iterator[_Pair]:
    """A diff's minus is no part of a name."""
    for found in _PAIR.finditer(text):
        kind = found.lastgroup or 0
        value = found[kind].partition(" #")[0].partition("\t#")[0] if kind == "bare" else found[kind]
        before = text[found.start() : found.start(kind)].lstrip("-")
        yield _Pair(found["name"].lstrip("-"), value.strip(), before, _in_comment(text, found.start()))


def _in_comment(text: str, at: int) -> bool:
    return bool(_COMMENT.search(text[max(0, at - _COMMENT_REACH) : at].rpartition("\n")[2]))


def _named(name: str, value: str, before: str, is_name: bool = False) -> Iterator[Secret]:
    """A password can be any words. Under `TOKEN_KEY` or `AUTH_BACKEND`, words mostly name something."""
    if is_jumbled(value):
        yield from _password(name, value, before)
    elif _PLACE.fullmatch(value):
        return
    elif is_password_name(name):
        yield from _password(name, value, before, is_name=is_name or not ends_in_secret(name))
    elif ends_in_secret(name):
        is_name |= reads_as_words(value) and "_" in value and not re.search(r"\d\d", value)
        names_a_secret = reads_as_words(value) and is_secret_name(value) and (is_name or not is_passphrase(value))
        yield from () if names_a_secret else _password(name, value, before, is_name=is_name)


def _password(label: str, value: str, before: str, after: str = "", *, is_name: bool = False) -> Iterator[Secret]:
    if not value or is_stand_in(value) or value.startswith("-----"):  # a private key is known by its shape
        return
    words = reads_as_words(value)
    is_name = is_name and bool(words or _IDENTIFIER.fullmatch(value))
    if _BY_CHANCE.fullmatch(value) or is_name or (words and not is_passphrase(value)):
        yield from (Secret(label, value, start, after, True) for start in {before, f"{label}=", f'{label}="'} if start)
    else:
        yield Secret(label, value, in_words=words)
