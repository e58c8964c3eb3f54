"""The secret variables that the sandbox withholds, until a command names one and the user agrees."""

import functools
import os
import re
from collections.abc import Collection, Mapping

from harness.policy.rules import Rules
from harness.secrets.names import is_secret_variable

_is_secret = functools.cache(is_secret_variable)  # the same ones come with every command


def secret_variables(env: Mapping[str, str]) -> list[str]:
    return [name for name, value in env.items() if _is_secret(name, value)]


def withheld_variables(env: Mapping[str, str], allow: Rules, deny: Rules, approved: Collection[str] = ()) -> list[str]:
    secret = secret_variables(env)
    return [name for name in secret if deny.match("env", name) or not (name in approved or allow.match("env", name))]


def secrets_named_in(command: str) -> tuple[str, ...]:
    named = dict.fromkeys(re.findall(r"\$\{?(\w+)", command))
    return tuple(secret_variables({name: os.environ[name] for name in named if name in os.environ}))
