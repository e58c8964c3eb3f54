"""Stands in for Docker: this machine's programs, read-only, in namespaces of the trial's own. It builds no image."""

import asyncio
import json
import os
import shutil
import sys
import tempfile
from pathlib import Path

from harbor.environments.base import BaseEnvironment, ExecResult
from harbor.environments.capabilities import EnvironmentCapabilities

SYSTEM = ("/usr", "/bin", "/sbin", "/lib", "/lib64", "/etc", "/opt")
FOLDERS = ("app", "tmp", "root", "logs/agent", "logs/verifier", "logs/artifacts")


class Bubblewrap(BaseEnvironment):
    """`uv` comes from PATH and works offline, from the cache that UV_CACHE_DIR names."""

    @staticmethod
    def type() -> str:
        return "bubblewrap"

    @property
    def capabilities(self) -> EnvironmentCapabilities:
        return EnvironmentCapabilities()

    def _validate_definition(self) -> None:
        if (self.environment_dir / "Dockerfile").exists():
            raise ValueError("This environment builds no Dockerfile. A task's files go in environment/app.")

    async def start(self, force_build: bool) -> None:
        self._root = Path(tempfile.mkdtemp(prefix="trial-"))
        for folder in FOLDERS:
            (self._root / folder).mkdir(parents=True)
        if (self.environment_dir / "app").is_dir():
            await self.upload_dir(self.environment_dir / "app", "/app")
        cache, tools = os.environ["UV_CACHE_DIR"], [sys.base_prefix, str(Path(shutil.which("uv")).resolve().parent)]
        mounts = ["--bind", str(self._root), "/", "--dev", "/dev", "--proc", "/proc", "--bind", cache, cache]
        mounts += [word for folder in (*SYSTEM, *tools) for word in ("--ro-bind-try", folder, folder)]
        path = os.pathsep.join([f"{tools[0]}/bin", "/usr/bin", "/bin", tools[1]])
        for_uv = {name: value for name, value in os.environ.items() if name.startswith("UV_")}
        self._variables = for_uv | {"PATH": path, "HOME": "/root", "LANG": "C.UTF-8", "UV_OFFLINE": "1"}
        self._holder = await asyncio.create_subprocess_exec(
            *("bwrap", *mounts, "--unshare-pid", "--die-with-parent", "--json-status-fd", "2"),
            *("sh", "-c", "echo; exec sleep infinity"),
            stdout=asyncio.subprocess.PIPE,
            stderr=asyncio.subprocess.PIPE,
        )
        self._first_process = json.loads(await self._holder.stderr.readline())["child-pid"]
        await self._holder.stdout.readline()  # the mounts are ready

    async def stop(self, delete: bool) -> None:
        self._holder.kill()  # and with its namespace go the servers that the agent left
        await self._holder.wait()
        shutil.rmtree(self._root, ignore_errors=True)

    async def exec(
        self,
        command: str,
        cwd: str | None = None,
        env: dict[str, str] | None = None,
        timeout_sec: int | None = None,
        user: str | int | None = None,
    ) -> ExecResult:
        process = await asyncio.create_subprocess_exec(
            *("nsenter", f"--target={self._first_process}", "--mount", "--pid", "--root"),
            *("env", f"--chdir={cwd or '/app'}", "bash", "-c", command),
            env=self._variables | (self._merge_env(env) or {}),
            stdin=asyncio.subprocess.DEVNULL,
            stdout=asyncio.subprocess.PIPE,
            stderr=asyncio.subprocess.PIPE,
        )
        output, errors = await asyncio.wait_for(process.communicate(), timeout_sec)
        return ExecResult(stdout=output.decode(), stderr=errors.decode(), return_code=process.returncode)

    async def upload_file(self, source_path: Path | str, target_path: str) -> None:
        shutil.copy(source_path, self._outside(target_path))

    async def upload_dir(self, source_dir: Path | str, target_dir: str) -> None:
        shutil.copytree(source_dir, self._outside(target_dir), dirs_exist_ok=True)

    async def download_file(self, source_path: str, target_path: Path | str) -> None:
        shutil.copy(self._outside(source_path), target_path)

    async def download_dir(self, source_dir: str, target_dir: Path | str) -> None:
        shutil.copytree(self._outside(source_dir), target_dir, dirs_exist_ok=True)

    def _outside(self, path: str) -> Path:
        return self._root / str(path).lstrip("/")
