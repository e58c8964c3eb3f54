"""tiktoken with its real vocabulary, which `.ci/run` puts in .venv/vocabulary."""

import random
import shutil
import sys
from pathlib import Path

import pytest

from harness.paths import cache_dir
from harness.window.tokenizer import VOCABULARY
from tests.fake import Call

FOUND = list(Path(sys.prefix).glob(f"vocabulary/**/{VOCABULARY}"))
pytestmark = pytest.mark.skipif(not FOUND, reason="the vocabulary is not installed")


async def test_the_vocabulary_settles_a_page_that_the_plain_estimate_misjudges(start, fake, repo, monkeypatch):
    dice = random.Random(1)  # letters at random take far more tokens than words do
    (repo / "noise.txt").write_text("".join("".join(dice.choices("qzxjkvw", k=60)) + "\n" for _ in range(800)))
    sessions = []
    for installed in (False, True):
        if installed:
            (cache_dir() / "tiktoken").mkdir(parents=True)
            shutil.copy(FOUND[0], cache_dir() / "tiktoken")
        fake.script(Call("read", path="noise.txt"))
        sessions.append(await start(window=32_000))
        await sessions[-1].run("go")

    import tiktoken

    monkeypatch.setenv("TIKTOKEN_CACHE_DIR", str(cache_dir() / "tiktoken"))
    encoding, budget = tiktoken.get_encoding("o200k_base"), 32_000 * 0.2
    plain, settled = (len(encoding.encode(request.results[0][0])) for request in fake.steps[1::2])
    assert plain > budget * 1.8
    assert budget * 0.7 < settled < budget * 1.2
    rows = await sessions[-1].handle.window_rows()
    assert sum(row.tokens for row in rows) == pytest.approx(sessions[-1].window.tokens, abs=10)
