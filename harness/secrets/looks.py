"""What a value looks like: words, a stand-in, or something random. Only the last is surely safe to mask anywhere."""

import re

# What everybody knows, or what stands in for a value. Masking these would garble examples and guard nothing.
_STAND_IN = re.compile(
    r"""(?:pass(?:word|wd)?|secret|token|test(?:ing)?|admin|root|user|guest|postgres|mysql|redis|dev(?:elopment)?|local
        |default|dummy|foo|bar|x-oauth-basic)[_-]?(?:pass(?:word)?|secret|key|token)?(?:1|123|1234)?
      | .*(?:change[_ -]?(?:me|this|it)|replace[_ -]?me|placeholder|your[_ -]|x{6}|\*{3}|\.{3}|12345678|abcdefg).*
      | (?:[a-z_-]*[_-])?example(?:[_-].*)? | \$[A-Z_][A-Z_0-9]* | \$\(.* | .*(?:\$\{|\{\{|\$\(\w+[ ]|%\(\w+\)s).*
      | <.*> | \{\w*\} | \[.*\] | %\w+%""",
    re.VERBOSE | re.IGNORECASE,
)
_NAME = re.compile(r"[\w./:,-]+|[\w'\"(),.:;!?/-]+(?: +[\w'\"(),.:;!?/-]+)+")  # an identifier, a path or prose
_PIECE = re.compile(r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])|\d+")
_UNSPEAKABLE = re.compile(r"[^\W\daeiouy_]{6}|\d{7}", re.IGNORECASE | re.ASCII)
_UNBROKEN = re.compile(r"[A-Za-z0-9]{10,}")
_WORD_LETTERS = 3  # on average, the pieces of a name such as MyShop2024 are at least this long
_LONG_RANDOM = 20  # from here on, one letter case with digits is random enough, as in a key written in hex
_LONG_SCRAMBLE = 48
_LONG_PHRASE = 16  # characters. Few real words are as long, and few names of this length have four words
_PHRASE_WORDS = 4


def is_stand_in(value: str) -> bool:
    return bool(_STAND_IN.fullmatch(value))


def reads_as_words(value: str) -> bool:
    """As `access_token`, `refreshToken`, `Summer2024` and a sentence do."""
    if not _NAME.fullmatch(value) or any(map(_UNSPEAKABLE.search, _PIECE.findall(value))):
        return False
    return not looks_random(value) and not any(map(is_in_short_pieces, re.findall(r"[A-Za-z0-9]{7,}", value)))


def is_passphrase(words: str) -> bool:
    """Whether words are too unusual to occur by chance: a long phrase, or one with a number."""
    count = len(_PIECE.findall(words))
    is_long = len(words) >= _LONG_PHRASE and (count == 1 or count >= _PHRASE_WORDS)
    return is_long or (len(re.findall(r"\d", words)) > 1 and len(re.findall(r"[A-Za-z]", words)) > _WORD_LETTERS)


def looks_random(value: str) -> bool:
    for run in _UNBROKEN.findall(value):
        mixed = run not in (run.lower(), run.upper())
        if (mixed or len(run) >= _LONG_RANDOM) and len(re.findall(r"\d[A-Za-z]|[A-Za-z]\d", run)) > 2:
            return True
    return False


def is_jumbled(value: str) -> bool:
    """Looser than random: both letter cases and a digit, in pieces too short for words."""
    return looks_random(value) or any(
        all(re.search(kind, run) for kind in ("[a-z]", "[A-Z]", r"\d")) and is_in_short_pieces(run)
        for run in _UNBROKEN.findall(value)
    )


def is_scrambled(value: str) -> bool:
    """Drawn from the whole keyboard, spaces included, as WordPress's keys are. A regular expression has ranges."""
    if len(value) < _LONG_SCRAMBLE or "a-z" in value or "0-9" in value:
        return False
    kinds = all(re.search(kind, value) for kind in ("[a-z]", "[A-Z]", r"\d", r"[^\w\s+/=.-]"))
    return kinds and len(_PIECE.findall(value)) * _WORD_LETTERS > len(value) and len(set(value)) * 2 > len(value)


def is_in_short_pieces(run: str) -> bool:
    """Whether it changes between letter cases and digits more often than words do."""
    return len(run) < _WORD_LETTERS * len(_PIECE.findall(run))
