"""Times what recording changes adds to commands, and undoing and reviewing them.

python -m bench.undo [NAME ...] [--mode auto|unrestricted]
"""

import argparse
import asyncio
import contextlib
import os
import subprocess
import tempfile
import time
from collections.abc import AsyncIterator, Awaitable, Callable
from functools import partial
from pathlib import Path
from typing import Any

from bench.large import Call, clean_environment, fakes, many_files, support
from harness.assembly.launch import Launch, open_session
from harness.session.interface import SessionHandle

BUILD = """import os
for number in range(30_000):
    os.makedirs(folder := f"dist/{number // 100}", exist_ok=True) if number % 100 == 0 else None
    with open(f"{folder}/{number}.js", "w") as file:
        file.write("".join(f"export const value{number}_{line} = {line};\\n" for line in range(WORK)))
"""


class Trial:
    def __init__(self, session: SessionHandle, fake: Any, repo: Path) -> None:
        self.session, self._fake, self.repo = session, fake, repo

    async def command(self, command: str) -> float:
        """Seconds from the reply that calls it to the next request."""
        times: list[float] = []

        def respond(request: Any) -> Any:
            times.append(time.monotonic())
            return Call("bash", command=command) if len(times) == 1 else "done"

        self._fake.respond = respond
        await self.session.run("go")
        text, failed = self._fake.steps[-1].results[-1]
        if failed:
            raise SystemExit(f"The command failed: {text}")
        return times[1] - times[0]


@contextlib.asynccontextmanager
async def trial(mode: str) -> AsyncIterator[Trial]:
    with fakes.FakeProvider() as fake, tempfile.TemporaryDirectory() as home, tempfile.TemporaryDirectory() as repo:
        environment = clean_environment(Path(home)) | fake.env()
        os.environ.clear()
        os.environ.update(environment)
        subprocess.run(["git", "init", "-q", repo], check=True)
        Path(repo, ".gitignore").write_text("dist\n")
        launch = Launch(Path(repo), {"model": support.SONNET, "mode": mode})
        session = await open_session(launch, support.Person(interactive=False))
        try:
            yield Trial(session, fake, Path(repo))
        finally:
            await session.close()
            await session.disconnect()


async def timed(work: Awaitable[object]) -> str:
    began, cpu = time.monotonic(), time.process_time()
    await work
    return f"{time.monotonic() - began:.2f} s ({time.process_time() - cpu:.2f} s of our CPU)"


async def commands_among(count: int, run: Trial) -> str:
    many_files(run.repo, count)
    return ", then ".join([f"{await run.command(f'echo {number} > b'):.2f} s" for number in range(4)])


async def undoing(run: Trial) -> str:
    for number in range(10_000):
        (run.repo / str(number // 100)).mkdir(exist_ok=True)
        (run.repo / f"{number // 100}/{number}.py").write_text(f"value = {number}\n" * 20)
    took = await run.command("sed -i s/value/other/ */*.py")
    undo = await timed(run.session.run("/undo"))
    if "other" in (run.repo / "99/9999.py").read_text():
        raise SystemExit("The undo did not happen.")
    return f"sed {took:.2f} s, undo {undo}"


async def building(run: Trial) -> str:
    """The least of three runs each way, interleaved."""
    ratios = []
    await run.command("true > warm")
    for lines in (20, 400):
        (run.repo / "build.py").write_text(BUILD.replace("WORK", str(lines)))
        plain, tracked = list[float](), list[float]()
        for _ in range(3):
            for times in (plain, tracked):
                subprocess.run(["rm", "-rf", run.repo / "dist"], check=True)
                began = time.monotonic()
                if times is plain:
                    subprocess.run(["python3", "build.py"], cwd=run.repo, check=True)
                times.append(time.monotonic() - began if times is plain else await run.command("python3 build.py"))
        ratios.append(f"{lines} lines a file: {min(tracked):.2f} s against {min(plain):.2f} s plain")
    return "; ".join(ratios)


async def reviewing(run: Trial) -> str:
    for number in range(200):
        support.write_source(run.repo / f"{number}.py", 400)
    identity = ["-c", "user.name=bench", "-c", "user.email=bench@example.invalid"]
    subprocess.run(["git", "add", "."], cwd=run.repo, check=True)
    subprocess.run(["git", *identity, "commit", "-qm", "files"], cwd=run.repo, check=True)
    took = await run.command("sed -i '2~30s/north/south/' *.py")
    task, uncommitted = await timed(run.session.changes("turn")), await timed(run.session.changes("uncommitted"))
    return f"sed {took:.2f} s, task {task}, uncommitted {uncommitted}"


CASES: dict[str, Callable[[Trial], Awaitable[str]]] = {
    "commands in 100,000 files": partial(commands_among, 100_000),
    "commands in a million files": partial(commands_among, 1_000_000),
    "undoing 10,000 files": undoing,
    "a build of 30,000 files": building,
    "reviewing 200 files, 5,000 lines": reviewing,
}


async def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", help="only the cases whose name holds one of these")
    parser.add_argument("--mode", default="auto", help="unrestricted has no sandbox, so it takes snapshots")
    options = parser.parse_args()
    for name, case in CASES.items():
        if not options.names or any(word in name for word in options.names):
            async with trial(options.mode) as run:
                print(f"| {name} | {await case(run)} |", flush=True)


if __name__ == "__main__":
    asyncio.run(main())
