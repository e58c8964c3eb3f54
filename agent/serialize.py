"""JSON for any value, even one that holds the lone surrogates that odd file names and broken streams bring.

The log and print mode write through here, so no other code has to clean what it hands to them.
"""

import json

import msgspec


def encodable(text: str) -> str:
    """The text as the log will hold it, with a question mark for each lone surrogate."""
    return text.encode(errors="replace").decode()


def to_json(value: object) -> bytes:
    try:
        return msgspec.json.encode(value)
    except UnicodeEncodeError:
        return encodable(json.dumps(msgspec.to_builtins(value), ensure_ascii=False)).encode()
