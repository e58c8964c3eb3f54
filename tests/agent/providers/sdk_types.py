"""Checks a request body against the parameter types of the installed SDKs, which nobody in this project wrote."""

import collections.abc
import functools
import importlib
import types
from typing import Annotated, Any, Literal, Union, get_args, get_origin

from typing_extensions import NotRequired, Required, get_type_hints, is_typeddict  # noqa: UP035

_PARAMETERS = {
    "messages": ("anthropic.types.message_create_params", "MessageCreateParams"),
    "beta": ("anthropic.types.beta.message_create_params", "MessageCreateParams"),
    "responses": ("openai.types.responses.response_create_params", "ResponseCreateParams"),
    "chat": ("openai.types.chat.completion_create_params", "CompletionCreateParams"),
}


def departures(dialect, body):
    """Each way in which the body departs from its type, as `+field`, `-field` or `!field` with the path to it."""
    module, name = _PARAMETERS[dialect]
    shape = getattr(importlib.import_module(module), name + ("Streaming" if body.get("stream") else "NonStreaming"))
    return set(_departures(body, shape, ""))


@functools.cache
def _fields(shape):
    return get_type_hints(shape, include_extras=True)


def _departures(value, shape, path):
    origin, inner = get_origin(shape), get_args(shape)
    if origin in (Required, NotRequired, Annotated):
        return _departures(value, inner[0], path)
    if origin in (Union, types.UnionType):
        tried = [_departures(value, each, path) for each in inner]
        wrong_kind = (f"!{path}", f"!{path}.type", f"!{path}.role")
        return min(tried, key=lambda found: (any(one in wrong_kind for one in found), len(found)))
    if is_typeddict(shape) and isinstance(value, dict):
        fields = _fields(shape)
        found = [f"+{path}.{name}" for name in value.keys() - fields.keys()]
        for name, field in fields.items():
            if name in value:
                found += _departures(value[name], field, f"{path}.{name}")
            elif get_origin(field) is Required:
                found.append(f"-{path}.{name}")
        return found
    if isinstance(value, list) and isinstance(origin, type) and not issubclass(origin, collections.abc.Mapping):
        return [found for each in value for found in _departures(each, inner[0], path)]
    if origin is Literal:
        fits = value in inner
    elif origin is dict:
        fits = isinstance(value, dict)
    elif hasattr(shape, "__value__"):
        return _departures(value, shape.__value__, path)
    else:
        fits = shape in (object, Any) or type(value) is shape or (shape is float and type(value) is int)
    return [] if fits else [f"!{path}"]
