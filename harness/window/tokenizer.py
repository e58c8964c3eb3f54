"""tiktoken's opinion of some texts. It takes 80 MB, so it runs in a worker that exits at once."""

import asyncio
import os
import sys
from collections.abc import Sequence

import msgspec

from agent.serialize import to_json
from harness.errors import UserError
from harness.log.tokens import text_tokens
from harness.paths import cache_dir, private_dir

VOCABULARY = "fb374d419588a4632f3f557e76b4b70aebbca790"  # tiktoken's name for its copy of o200k_base
WORKER = """
import json, sys, tiktoken
encoding = tiktoken.get_encoding("o200k_base")
print([len(encoding.encode_ordinary(text)) for text in json.load(sys.stdin.buffer)])
"""


def has_vocabulary() -> bool:
    return os.path.isfile(cache_dir() / "tiktoken" / VOCABULARY)


async def download_vocabulary() -> None:
    """Call this only when the user has agreed."""
    private_dir(cache_dir() / "tiktoken")
    if await _count([""]) is None:
        raise UserError("The vocabulary could not be downloaded. Token counts still use the built-in estimate.")


async def densities(texts: Sequence[str]) -> list[float] | None:
    """How far each text is above or below its plain estimate, relative to all of them. None without a vocabulary."""
    counts = await _count(texts) if has_vocabulary() else None
    if not counts or not sum(counts):
        return None
    estimates = [max(1, text_tokens(text)) for text in texts]
    mean = sum(counts) / sum(estimates)
    return [max(1, count) / estimate / mean for count, estimate in zip(counts, estimates, strict=True)]


async def _count(texts: Sequence[str]) -> list[int] | None:
    pipe = asyncio.subprocess.PIPE
    env = os.environ | {"TIKTOKEN_CACHE_DIR": str(cache_dir() / "tiktoken")}
    worker = await asyncio.create_subprocess_exec(
        sys.executable, "-I", "-c", WORKER, stdin=pipe, stdout=pipe, stderr=pipe, env=env
    )
    try:
        output, _ = await worker.communicate(to_json(texts))
    finally:
        if worker.returncode is None:
            worker.kill()
    return None if worker.returncode else msgspec.json.decode(output, type=list[int])
