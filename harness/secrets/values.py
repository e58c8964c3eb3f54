"""The secret values in a variable or a file, and how each can be recognised without harm to ordinary text."""

import json
import re
from collections.abc import Iterator
from typing import NamedTuple
from urllib.parse import unquote

from harness.secrets.names import URL_PASSWORD, ends_in_secret, is_harmless_name, is_secret_name, is_secret_variable

# One pattern for dotenv, INI, TOML, YAML, JSON and HCL. The value is a look-ahead, so pairs inside it are found too.
_PAIR = re.compile(
    r"""(?<![\w.-])(?P<name>[\w.-]{1,100})["']?[ \t]*[=:][ \t]*
    (?= "(?P<double>(?:[^"\\\n]|\\.)*)" | '(?P<single>[^'\n]*)' | (?P<bare>[^\s"'{\[][^\n]{0,2000}) )""",
    re.VERBOSE,
)
_OTHER_PASSWORDS = re.compile(
    r"""\bpassword[ \t]+(?P<netrc>[^\s=:]\S*) | <(?:password|passphrase)>(?P<xml>[^<\n]+)
    | ^[^:\s\#]+:(?:\d+|\*):[^:\n]+:[^:\n]+:(?P<pgpass>.+)""",
    re.VERBOSE | re.MULTILINE,
)
_URL_PASSWORD = re.compile(URL_PASSWORD)

# What everybody knows, or what stands in for a value. Masking these would garble examples and guard nothing.
_STAND_IN = re.compile(
    r"""(?:pass(?:word|wd)?|secret|token|test(?:ing)?|admin|root|user|guest|postgres|mysql|redis|dev(?:elopment)?|local
        |default|dummy|foo|bar|x-oauth-basic)[_-]?(?:pass(?:word)?|secret|key|token)?(?:1|123|1234)?
      | .*(?:change[_ -]?(?:me|this|it)|replace[_ -]?me|placeholder|your[_ -]|x{6}|\*{3}|\.{3}).*
      | (?:[a-z_-]*[_-])?example(?:[_-].*)? | \$[A-Z_][A-Z_0-9]* | .*(?:\$[{(]|\{\{|%\().* | <.*> | \{\w*\} | \[.*\]""",
    re.VERBOSE | re.IGNORECASE,
)
# A value like this also occurs by chance: anything tiny, a short word or number.
_ORDINARY = re.compile(r".{1,5}|\d{1,9}|[A-Z]?[a-z_ .-]{1,11}|[A-Z_]{1,11}")
_LIKE_A_NAME = re.compile(r"[A-Za-z_./ -]+(?:\d{1,4}[A-Za-z_./ -]*)?")
_UNBROKEN = re.compile(r"[A-Za-z0-9]{10,}")
_WORD_LETTERS = 3  # on average, the parts of a name such as MyShop2024 are at least this long
_LONG_RANDOM = 20  # from here on, one letter case with digits is random enough, as in a key written in hex


class Secret(NamedTuple):
    label: str
    value: str
    before: str = ""  # a value that could be an ordinary word is masked only between these
    after: str = ""


def is_distinctive(value: str) -> bool:
    return not (_ORDINARY.fullmatch(value) or _STAND_IN.fullmatch(value))


def looks_random(value: str) -> bool:
    for run in _UNBROKEN.findall(value):
        mixed = run not in (run.lower(), run.upper())
        if (mixed or len(run) >= _LONG_RANDOM) and len(re.findall(r"\d[A-Za-z]|[A-Za-z]\d", run)) > 2:
            return True
    return False


def _is_jumbled(value: str) -> bool:
    """Looser, for a secret file: both letter cases and a digit, in pieces too short for words."""
    return looks_random(value) or any(
        all(re.search(kind, run) for kind in ("[a-z]", "[A-Z]", r"\d"))
        and len(run) < _WORD_LETTERS * len(re.findall(r"[A-Z]?[a-z]+|[A-Z]+|\d+", run))
        for run in _UNBROKEN.findall(value)
    )


def in_variable(name: str, value: str) -> Iterator[Secret]:
    if not is_secret_variable(name, value):
        return
    yield from in_text(value)
    if is_secret_name(name):
        for line in value.strip().splitlines():
            if "\n" not in value.strip() or looks_random(line):
                yield from _secret(name, line, f"{name}=", doubtful=not ends_in_secret(name))


def in_text(text: str, *, all_secret: bool = False) -> Iterator[Secret]:
    """In a file that is `all_secret`, such as `.env`, a random value counts whatever its name."""
    pairs = list(_pairs(text))
    # A password for development is often the name of the project, its user or its database.
    names = {value for name, value, _ in pairs if not is_secret_name(name)} | set(re.findall(r"://([\w.-]+):", text))
    for found in _URL_PASSWORD.finditer(text):
        value = found["password"] or found["token"]
        if found["password"] or looks_random(value):
            for spelling in {value, unquote(value)}:
                yield from _secret("URL password", spelling, ":", "@", doubtful=value in names)
    for name, value, before in pairs:
        if is_secret_name(name) and is_secret_variable(name, value):
            # A bare value may go on with other fields, or begin with the scheme of a header.
            parts = [re.split(r"[;&]\s*\w[\w ]*=|[;,]$", value)[0], re.sub(r"(?i)^(?:bearer|basic|token) ", "", value)]
            for part in {value, *parts}:
                yield from _secret(name, part, before, doubtful=part in names or not ends_in_secret(name))
        elif all_secret and not is_harmless_name(name) and not re.search(r"[:\s]", value) and _is_jumbled(value):
            yield from _secret(name, value, before)
    for found in _OTHER_PASSWORDS.finditer(text):
        kind = found.lastgroup or 0
        yield from _secret("password", found[kind], text[found.start() : found.start(kind)])
    if all_secret and re.fullmatch(r"[^\s=:]+=*", whole := text.strip()) and is_distinctive(whole):
        yield from _secret("key file", whole, "")


def _pairs(text: str) -> Iterator[tuple[str, str, str]]:
    """Each name, its value, and the text that leads up to the value. A diff's minus is no part of a name."""
    for found in _PAIR.finditer(text):
        kind = found.lastgroup or 0
        value = found[kind].partition(" #")[0].partition("\t#")[0] if kind == "bare" else found[kind]
        yield found["name"].lstrip("-"), value.strip(), text[found.start() : found.start(kind)].lstrip("-")


def _secret(label: str, value: str, before: str, after: str = "", *, doubtful: bool = False) -> Iterator[Secret]:
    if not value or _STAND_IN.fullmatch(value) or value.startswith("-----"):  # a private key is known by its shape
        return
    if _ORDINARY.fullmatch(value) or (doubtful and _LIKE_A_NAME.fullmatch(value) and not looks_random(value)):
        yield from (Secret(label, value, start, after) for start in {before, f"{label}=", f'{label}="'})
    else:
        yield from (Secret(label, spelling) for spelling in {value, json.dumps(value)[1:-1]})
