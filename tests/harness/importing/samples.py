"""Makes the samples from the logs that `peers.py` left in FOLDER: `python -m tests.harness.importing.samples FOLDER`.

Their structure, usage and conversation stay. The programs' own prompts go, and so does the folder's real path.
"""

import json
import re
import sys
from pathlib import Path

from tests.harness.importing.peers import FIRST, SUMMARY

SAMPLES = Path(__file__).with_name("logs")
PROMPTS = {
    "shape",
    "params",
    "rendered",
    "toolUseResult",
    "sections",
    "toolsAdded",
    "tools",
    "state",
    "resume_metadata",
}
PROMPTS |= {"base_instructions", "replacement_history", "replacement_history_metadata", "retained_context"}


def cleaned(value):
    if isinstance(value, list):
        return [cleaned(each) for each in value]
    if isinstance(value, dict):
        if "attachment" in value:
            value = value | {"attachment": {"type": value["attachment"]["type"]}}
        if value.get("role") in ("system", "developer"):
            value = value | {"content": []}
        return {key: cleaned(each) for key, each in value.items() if key not in PROMPTS}
    if not isinstance(value, str) or len(value) < 70 or value == FIRST or re.search(r"5399\n|^Chunk ID", value):
        return value
    tag = re.match(r"<([\w-]+)>", value)
    return SUMMARY if SUMMARY in value else f"<{tag[1]}>left out</{tag[1]}>" if tag else "left out"


def write_sample(log, folder, sample):
    records = map(json.loads, log.read_text().replace(str(folder), "/home/user").splitlines())
    kept = [cleaned(record) for record in records if record["type"] != "api-request-blob"]
    sample.parent.mkdir(parents=True, exist_ok=True)
    sample.write_text("".join(json.dumps(record, ensure_ascii=False, separators=(",", ":")) + "\n" for record in kept))


if __name__ == "__main__":
    for name in ("claude", "codex", "pi"):
        folder = Path(sys.argv[1], name)
        for log in (folder / "home" / f".{name}").glob("**/*.jsonl"):
            own = log.parent.name != "subagents"
            write_sample(log, folder, SAMPLES / (f"{name}.jsonl" if own else f"{name}/subagents/agent.jsonl"))
