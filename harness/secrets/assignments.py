"""Secrets that their name gives away, such as `POSTGRES_PASSWORD: k3J9xq2w`, in text from a source that is not known.

Code has the same shape, as in `password = new_password`, so it is the value that decides.
"""

import re
from collections.abc import Iterator

from harness.secrets.looks import is_jumbled, is_passphrase, is_scrambled, is_stand_in, looks_random, reads_as_words
from harness.secrets.names import ends_in_secret, is_password_name, is_secret_name

# A `loose` sign is common in other text too: `define('NAME', 'value')`, `<name>value` and `NAME value`.
# The value is a look-ahead, so that a word which turns out to be none cannot swallow the next name.
_AFTER_THE_WORD = rb"""[\w.-]{0,40}+
    (?P<sign> \\?["']?(?:\[\d*)?\]?[ \t]{0,40}(?:=>|:=|:-|[=:])[ \t]{0,40}
      | ["']?,?\s{1,80}["']?value["']?[=:][ ]?
      | (?P<loose> ["'],[ \t]{0,40}(?=["']) | > | [ \t]{1,40} )(?=.{0,60}\d) )
    (?= \\?(?P<quote>["'`])(?P<quoted>(?:(?!(?P=quote))[^\n\\]){6,500}+)\\?(?P=quote)
      | (?P<bare>[^\s"'`\\(){}<>\[\];,&=][^\s"'`\\(){}<>\[\];,]{5,500}+)(?![(\[{]|<(?!/)) )"""
# A pattern each, since the engine finds a literal start at memory speed and a choice of them far more slowly.
_ASSIGNMENTS = [
    re.compile(word + _AFTER_THE_WORD, re.VERBOSE)
    for word in (b"pass", b"pwd", b"secret", b"token", b"key", b"auth", b"credential", b"salt")
]
# Here its place gives a password away: in SQL, and after the address and the user in a call that opens a database.
_THIRD_ARGUMENT = (
    rb"""\((?:\s*+(?:"[^"\n]{0,300}"|'[^'\n]{0,300}'|[$\w.]{1,80})\s*+,){2}\s*+["']([^\s"'$]{6,500})["']"""
)
_LOGINS = [
    re.compile(rb"identified (?:with \w+ )?by '([^\s']{6,500})'"),
    *(
        re.compile(call + _THIRD_ARGUMENT)
        for call in (b"pdo", b"mysqli(?:_connect)?", b"getconnection", b"dbi->connect")
    ),
]
_NAME_START = re.compile(rb"(?:\\[nrt])?([\w.-]*)\Z")
_LONGEST_NAME = 100
_PLAIN_NAME = re.compile(rb"[a-z_.]+|[A-Z_]+")  # most are, which is quick to see
_PASSED = ("PASS", ord(":"))  # as test runners say it
_NEXT_FIELD = re.compile(rb"&[\w.-]+=.*")
_CODE = re.compile(r"[$@*&!]*[A-Za-z_][\w$]*(?:(?:[?!]?\.|->|::)[A-Za-z_][\w$]*)+[!?]?|[$@*&!]+\w+")
_NO_KEY = re.compile(r"[.~]*/[\w./-]*\.\w+|[.~]*/[a-z_.][\w./-]*|.*://.*|0x[\dA-Fa-f_]{1,20}|(?:sha|md)\d+[:-].*")
_NAMES_A_KEY = re.compile(r"[a-z]\w*(?:Token|Secret|Key)\d?")
_NAMES_A_SETTING = re.compile(r"[A-Z\d]+(?:_[A-Z\d]+)+|(?i:[\w-]*passw(?:or)?d|requirepass|masterauth)")
_RULES = re.compile(r"[a-z_]+(?::[\w,.]+)?(?:\|[a-z_]+(?::[\w,.]+)?)+")  # for a form's field: `required|min:8`
_SNAKE_CASE = re.compile(r"(?:[a-z][a-z\d]*_)+[a-z]{3,}")  # as `utf8mb4_bin` is
_SHORTEST_KEY = 16  # of a value whose name does not say that it is a password


def assigned_secrets(data: bytes) -> Iterator[tuple[int, int, str]]:
    """The start and the end of each value, and its name."""
    lower = data.lower()
    for found in (found for pattern in _ASSIGNMENTS for found in pattern.finditer(lower)):
        start, end = found.span(found.lastgroup or 0)
        if found["bare"] and (rest := _NEXT_FIELD.search(data, start, end)):
            end = rest.start()
        if (raw := data[start:end]).isascii() and not _PLAIN_NAME.fullmatch(raw):
            sign = found.start("sign")
            name = _NAME_START.search(data, max(0, sign - _LONGEST_NAME), sign)
            label = name[1].decode().strip("-.") if name else ""
            if is_secret_name(label) and is_scrambled(raw.decode()):
                yield start, end, label
            elif len(raw.split()) > 1 or (found["loose"] and not _is_a_setting(label, raw.decode(), found)):
                continue
            elif (label, data[sign]) != _PASSED and _is_secret(label, raw.decode()):
                yield start, end, label
    for found in (found for pattern in _LOGINS for found in pattern.finditer(lower)):
        if _is_secret("password", data[slice(*found.span(1))].decode(errors="replace")):
            yield *found.span(1), "password"


def _is_a_setting(name: str, value: str, found: re.Match[bytes]) -> bool:
    """Whether it could be neither the next word of a sentence nor the next argument of a call."""
    if found["quote"] and found["loose"].isspace() and "-" in name:  # as in Lisp: `(setq my-api-key "…")`
        return ends_in_secret(name) and looks_random(value)
    is_other = re.search(r"[=:]\w", value) or ("_" not in name and re.fullmatch(r"[\da-f]{40}", value))  # a commit
    return bool(_NAMES_A_SETTING.fullmatch(name)) and ends_in_secret(name) and is_jumbled(value) and not is_other


def _is_secret(name: str, value: str) -> bool:
    """`db.password` and `secret.key` name a secret, and `key.svg` does not."""
    if not is_secret_name(name) or ("." in name and not ends_in_secret(name)):
        return False
    is_code = _RULES.fullmatch(value) or (_CODE.fullmatch(value) and not looks_random(value))
    if is_code or is_stand_in(value) or _NO_KEY.fullmatch(value):
        return False
    if not (is_password_name(name) and ends_in_secret(name)):
        is_random = looks_random(value) or (len(value) >= _SHORTEST_KEY and is_jumbled(value))
        return is_random and not _NAMES_A_KEY.fullmatch(value)
    has_digit = bool(re.search(r"\d", value) and re.search(r"[A-Za-z]", value))
    if not reads_as_words(value) and not (_SNAKE_CASE.fullmatch(value) and not name.isupper()):
        return has_digit or (name.isupper() and value.isalpha())
    return value.isalnum() and has_digit and (name.isupper() or is_passphrase(value))
