"""What a test tells the fake to say."""

import json
from dataclasses import dataclass


class Call:
    def __init__(self, name, arguments=None, /, **named):
        self.name = name
        self.arguments = arguments if isinstance(arguments, str) else json.dumps({**(arguments or {}), **named})

    def __repr__(self):
        return f"Call({self.name!r}, {self.arguments})"


@dataclass
class Say:
    text: str = ""
    calls: tuple = ()
    thinking: str | None = None
    stop: str = "end"
    pages: tuple = ()  # what one search of the web found, as (url, title). The text cites the last

    def __post_init__(self):
        self.calls = (self.calls,) if isinstance(self.calls, Call) else tuple(self.calls)


def as_say(reply, request):
    if callable(reply):
        reply = reply(request)
    if isinstance(reply, Say):
        return reply
    if reply is None or isinstance(reply, str):
        return Say("done" if reply is None else reply)
    return Say(calls=reply)
