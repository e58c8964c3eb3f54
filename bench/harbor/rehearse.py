"""Harbor's real trial loop on a few local tasks, with the fake provider as the model. It needs no key and no Docker.

It shows that the adapter works, and says nothing of how well Plimsoll solves tasks: the replies are scripted.
"""

import json
import math
import os
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import NamedTuple

import yaml
from harbor.models.job.config import JobConfig
from harbor.models.trajectories import Trajectory

from bench.harbor.adapter import CLONE
from bench.yardstick.__main__ import isolate
from tests.fake import Call, FakeProvider, Seen

PYTHON = f"{sys.version_info.major}.{sys.version_info.minor}"
MODEL = "openai/gpt-6.2-sol"
WRONG_SUM = {"sum.py": "def add(a, b):\n    return a - b\n"}
ADDS = "python3 -c 'import sum; assert sum.add(2, 3) == 5'"
PAGES = {f"page{page}.txt": "".join(f"page {page}, line {line}\n" for line in range(900)) for page in range(9)}
FETCH = "curl -sf --retry 9 --retry-connrefused --retry-delay 1 127.0.0.1:8123/index.html"


class Task(NamedTuple):
    files: dict[str, str]
    replies: list[object]
    check: str
    reward: int = 1
    exception: str | None = None
    timeout_s: int = 120


TASKS = {
    "fix": Task(
        WRONG_SUM,
        [Call("read", path="sum.py"), Call("edit", path="sum.py", edits=[{"old": "-", "new": "+"}]), "Fixed."],
        ADDS,
    ),
    "server": Task(
        {"index.html": "hello"},
        [Call("bash", command="python3 -m http.server -b 127.0.0.1 8123", background=True), "It is serving."],
        FETCH,
    ),
    "subagent-and-checkpoint": Task(
        PAGES,
        [
            *(Call("task", brief="Count the pages."), Call("bash", command="ls"), "There are nine."),
            *(Call("read", path=name) for name in PAGES),
            *(Call("write", path="count", content="9"), "Counted."),
        ],
        "grep -qx 9 count",
    ),
    "step-limit": Task(WRONG_SUM, [Call("bash", command=f"echo {step}") for step in range(20)], ADDS, reward=0),
    "timeout": Task(WRONG_SUM, [Call("bash", command="sleep 100")], ADDS, 0, "AgentTimeoutError", timeout_s=20),
}


def write_task(folder: Path, task: Task) -> None:
    files = {f"environment/app/{name}": text for name, text in task.files.items()} | {
        "instruction.md": f"/app holds the task '{folder.name}'. Do it.\n",
        "task.toml": f'[agent]\ntimeout_sec = {task.timeout_s}\n[environment]\nworkdir = "/app"\n',
        "tests/test.sh": f"#!/bin/bash\n{task.check}\necho $(($? == 0)) > /logs/verifier/reward.txt\n",
    }
    for name, text in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(text)


def trial(name: str, task: Task, folder: Path) -> list[str]:
    """Run one, print its figures, and return what is wrong with them."""
    write_task(folder / name, task)
    (folder / "settings.toml").write_text("window = 40000\n")
    command = [str(Path(sys.executable).with_name("harbor")), "run", "--path", str(folder / name), "--quiet", "--yes"]
    command += ["-a", "bench.harbor.adapter:Plimsoll", "-m", MODEL, "-e", "bench.harbor.environment:Bubblewrap"]
    command += ["--ak", f"python={PYTHON}", "--ak", "max_steps=20", "--ak", f"settings={folder / 'settings.toml'}"]
    kept = {key: value for key, value in os.environ.items() if key == "PATH" or key.startswith("UV_")}
    with FakeProvider() as fake:
        fake.script(*task.replies)
        variables = kept | fake.env("openai") | {"HOME": str(folder), "PYTHONPATH": str(CLONE)}
        variables |= {"HARBOR_TELEMETRY": "0", "LITELLM_LOCAL_MODEL_COST_MAP": "True"}
        with open(folder / f"{name}.txt", "w") as output:
            subprocess.run(
                [*command, "-o", "jobs", "--job-name", name], cwd=folder, env=variables, stdout=output, check=True
            )
    (file,) = folder.glob(f"jobs/{name}/*/result.json")
    result = json.loads(file.read_text())
    raised = result["exception_info"] or {}
    if raised.get("exception_type") != task.exception:
        return [f"{name}: {raised.get('exception_message', 'it did not time out')}"]
    trajectory = Trajectory.model_validate_json((file.parent / "agent/trajectory.json").read_text())
    reward, used = result["verifier_result"]["rewards"]["reward"], result["agent_result"]
    dollars = f"${used['cost_usd']:.4f} of ${fake.bill:.4f} billed"
    checkpoints = sum(seen.purpose == "checkpoint" for seen in fake.requests)
    print(f"{name:24} reward {reward:.0f}  {dollars}  {len(fake.requests):2} requests  {checkpoints} checkpoints")
    checks = {"reward": reward == task.reward, "dollars": math.isclose(used["cost_usd"], fake.bill)}
    checks |= {"requests": not fake.refused} | _matches(trajectory, fake.requests, fake.bill)
    return [f"{name}: wrong {what}" for what, right in checks.items() if not right]


def _matches(trajectory: Trajectory, requests: list[Seen], bill: float) -> dict[str, bool]:
    inner = trajectory.subagent_trajectories or []
    steps = [step for each in (trajectory, *inner) for step in each.steps]
    results = [result for step in steps if step.observation for result in step.observation.results]
    named = [ref.trajectory_id for result in results for ref in result.subagent_trajectory_ref or ()]
    started = sum(call.name == "task" for seen in requests for call in seen.reply.calls)
    compactions = sum("context_management" in (step.extra or {}) for step in steps)
    return {
        "tokens": trajectory.final_metrics.total_prompt_tokens == sum(seen.usage.prompt for seen in requests),
        "sum of steps": math.isclose(sum(step.metrics.cost_usd for step in steps if step.metrics), bill),
        "subagents": len(inner) == started and named == [each.trajectory_id for each in inner],
        "checkpoints": compactions == sum(seen.purpose == "checkpoint" for seen in requests),
    }


def fill_cache() -> None:
    """The only use of the network: the trials then install from uv's cache."""
    os.environ["UV_CACHE_DIR"] = subprocess.check_output(["uv", "cache", "dir"], text=True).strip()
    with tempfile.TemporaryDirectory() as target:
        install = ["uv", "pip", "install", "--quiet", "--python", sys.executable, "--target", target]
        subprocess.run([*install, "--constraints", "constraints.txt", "."], cwd=CLONE, check=True)


def main() -> int:
    if "YARDSTICK_ISOLATED" not in os.environ:
        fill_cache()
    isolate()
    JobConfig.model_validate(yaml.safe_load(Path(__file__).with_name("compare.yaml").read_text()))
    folder = Path(tempfile.mkdtemp(prefix="plimsoll-harbor-"))
    problems = [problem for name in sys.argv[1:] or TASKS for problem in trial(name, TASKS[name], folder)]
    print(*problems, f"Harbor's results are in {folder / 'jobs'}.", sep="\n")
    return bool(problems)


if __name__ == "__main__":
    sys.exit(main())
