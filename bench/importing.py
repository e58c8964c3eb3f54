"""Times `plimsoll import` on large logs of each agent, and kills it part-way.

python -m bench.importing [--megabytes 200] [--kills 20]
"""

import argparse
import itertools
import json
import os
import random
import subprocess
import sys
import sysconfig
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path

SAMPLES = Path(__file__).parents[1] / "tests/harness/importing/logs"
COMMAND = str(Path(sys.executable).with_name("plimsoll"))
IDS = ("uuid", "parentUuid", "logicalParentUuid", "id", "parentId", "tool_use_id", "toolCallId", "call_id")
NUMBERS = "5000\n5001"  # the start of the samples' one long result


def renumbered(value: object, round: int, text: str | None) -> object:
    """A line of a sample as a later part of the same session would have it, with `text` for its long result."""
    if isinstance(value, list):
        return [renumbered(each, round, text) for each in value]
    if isinstance(value, dict):
        copy = {
            key: f"{each}-{round}" if key in IDS and each else renumbered(each, round, text)
            for key, each in value.items()
        }
        if "total_token_usage" in copy:
            copy["total_token_usage"] = {
                "input_tokens": value["total_token_usage"]["input_tokens"],
                "output_tokens": round,
            }
        # An unknown parent is taken to be the line before, which joins this round to the last.
        return copy | {key: "earlier" for key in ("parentUuid", "parentId") if round and copy.get(key, "") is None}
    return text if text and isinstance(value, str) and NUMBERS in value else value


def write_log(path: Path, agent: str, size: int, results: Iterator[str | None]) -> None:
    records = [json.loads(line) for line in (SAMPLES / f"{agent}.jsonl").read_text().splitlines()]
    with path.open("w") as file:
        for round, text in enumerate(results):
            file.writelines(json.dumps(renumbered(record, round, text)) + "\n" for record in records)
            if file.tell() >= size:
                return


def sources() -> Iterator[str]:
    files = sorted(Path(sysconfig.get_path("stdlib")).glob("*.py"))
    return (file.read_text("utf-8") for file in itertools.cycle(files))


def start(log: Path, home: Path) -> subprocess.Popen[bytes]:
    variables = {"HOME": str(home), "PATH": os.environ["PATH"]}
    return subprocess.Popen(
        [COMMAND, "import", log], cwd=home, env=variables, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL
    )


def measure(log: Path) -> tuple[float, str]:
    with tempfile.TemporaryDirectory() as home:
        began, process = time.monotonic(), start(log, Path(home))
        _, status, used = os.wait4(process.pid, 0)
        seconds, process.returncode = time.monotonic() - began, status
        assert status == 0
        return (
            seconds,
            f"{seconds:5.1f} s, {used.ru_utime + used.ru_stime:5.1f} s of CPU, {used.ru_maxrss / 1024:4.0f} MB",
        )


def kill(log: Path, seconds: float, times: int) -> str:
    whole = 0
    for _ in range(times):
        with tempfile.TemporaryDirectory() as home:
            with start(log, Path(home)) as process:
                time.sleep(random.uniform(0.3, 1.1) * seconds)
                process.kill()
            for session in Path(home).glob("**/sessions/*"):
                entries = [json.loads(line) for line in (session / "log.jsonl").read_text().splitlines()]
                sizes = {entry["pointer"][4:]: entry["size"] for entry in entries if entry["type"] == "stored"}
                assert entries[-1]["type"] == "turn_ended"
                assert sizes == {file.name: file.stat().st_size for file in (session / "store").iterdir()}
                whole += 1
    return f"{times} kills: {times - whole} left no session, and {whole} a whole one"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--megabytes", type=int, default=200)
    parser.add_argument("--kills", type=int, default=20)
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        log = Path(folder, "log.jsonl")
        for agent in ("claude", "codex", "pi"):
            print(f"{agent:6} sample         {measure(SAMPLES / f'{agent}.jsonl')[1]}")
            for shape, results in (("small results", itertools.repeat(None)), ("source files ", sources())):
                write_log(log, agent, options.megabytes * 10**6, results)
                seconds, figures = measure(log)
                print(f"{agent:6} {shape}  {figures}", flush=True)
        print(kill(log, seconds, options.kills))


if __name__ == "__main__":
    main()
