"""Installs this clone in a task's container, runs it in print mode, and reads its log afterwards."""

import json
import shlex
import shutil
import tempfile
import tomllib
from pathlib import Path
from typing import Annotated

from harbor.agents.agent_auth_resolution import ModelConnectionSpec
from harbor.agents.capabilities import AgentCapabilities
from harbor.agents.installed.base import BaseInstalledAgent, with_prompt_template
from harbor.agents.options import Cli, InstalledAgentOptions
from harbor.environments.base import BaseEnvironment
from harbor.models.agent.context import AgentContext
from harbor.models.trajectories import Trajectory

from harness.errors import UserError
from harness.log.atif import export_atif
from harness.log.file import read_log
from harness.log.sessions import LOG
from plimsoll import __version__

CLONE = Path(__file__).resolve().parents[2]
PLACE = "/installed-agent"  # all of it goes here, so the task's own PATH and Python stay as they are
PLIMSOLL = f"{PLACE}/env/bin/plimsoll"
# An image's own uv may be older than the Python that is asked for, so it serves only where nothing can be fetched.
INSTALL = f"""set -e
export PATH="{PLACE}/uv:$PATH" UV_PYTHON_INSTALL_DIR={PLACE}/python
[ -n "$UV_OFFLINE" ] || curl -LsSf https://astral.sh/uv/install.sh | UV_UNMANAGED_INSTALL={PLACE}/uv sh
cd {PLACE}/source
uv venv --quiet --python {{python}} {PLACE}/env
uv pip install --quiet --python {PLACE}/env --constraints constraints.txt .
"""
SESSIONS = "import pathlib, harness.project as p; print(p.Checkout.at(pathlib.Path.cwd()).project.folder)"
OWN_RESULTS = "[3-9]"  # exit codes such as the step limit's. Harbor would take them for a crash


class PlimsollOptions(InstalledAgentOptions):
    reasoning_effort: Annotated[str | None, Cli("--effort")] = None
    max_cost: Annotated[float | None, Cli("--max-cost")] = None
    max_steps: Annotated[int | None, Cli("--max-steps")] = None
    settings: Path | None = None  # a settings.toml, such as for the window and price of an unlisted model
    python: str = "3.15"


class Plimsoll(BaseInstalledAgent):
    capabilities = AgentCapabilities(atif=True, reasoning_effort=True)
    MODEL_CONNECTION = ModelConnectionSpec()
    options_model = PlimsollOptions
    options: PlimsollOptions

    @staticmethod
    def name() -> str:
        return "plimsoll"

    def version(self) -> str:
        return __version__

    async def install(self, environment: BaseEnvironment) -> None:
        await self.ensure_system_dependencies(environment, ("bash", "curl", "git"))
        project = tomllib.loads((CLONE / "pyproject.toml").read_text())
        with tempfile.TemporaryDirectory() as source:
            for package in project["tool"]["hatch"]["build"]["targets"]["wheel"]["packages"]:
                shutil.copytree(CLONE / package, Path(source, package), ignore=shutil.ignore_patterns("__pycache__"))
            for name in ("pyproject.toml", "constraints.txt", "README.md", "LICENSE"):
                shutil.copy(CLONE / name, source)
            await environment.upload_dir(source, f"{PLACE}/source")
        await self.exec_as_root(environment, INSTALL.format(python=shlex.quote(self.options.python)))

    async def configure(self, environment: BaseEnvironment) -> None:
        """The session is written straight to Harbor's logs, so that it is there after a timeout too."""
        sessions = self.environment_logs_dir / "sessions"
        folder = f'folder="$({PLACE}/env/bin/python -I -c {shlex.quote(SESSIONS)})"'
        await self.exec_as_agent(
            environment, f'{folder} && mkdir -p {sessions} "$folder" && ln -s {sessions} "$folder"'
        )
        if self.options.settings:
            text, config = (
                shlex.quote(self.options.settings.read_text()),
                '"${XDG_CONFIG_HOME:-$HOME/.config}/plimsoll"',
            )
            await self.exec_as_agent(environment, f"mkdir -p {config} && printf %s {text} > {config}/settings.toml")

    @with_prompt_template
    async def run(self, instruction: str, environment: BaseEnvironment, context: AgentContext) -> None:
        """The container is the sandbox, as it is for the other agents, and tasks install packages and start servers."""
        if not self.model_name:
            raise ValueError("Name the model, as in -m openai/gpt-6.2-sol.")
        logs, flags = self.environment_logs_dir, f"--model {shlex.quote(self.model_name)} {self.build_cli_flags()}"
        command = (
            f"printf %s {shlex.quote(instruction)} | "
            f"{PLIMSOLL} -p --mode unrestricted --keep-jobs {flags} > {logs}/answer.txt 2> {logs}/errors.txt; "
            f'code=$?; cat {logs}/errors.txt >&2; case $code in {OWN_RESULTS}) exit 0;; *) exit "$code";; esac'
        )
        await self.exec_as_agent(environment, command, env=dict(self.model_connection.env))

    def populate_context_post_run(self, context: AgentContext) -> None:
        log = max(self.logs_dir.glob(f"sessions/*/{LOG}"), key=lambda log: log.stat().st_mtime, default=None)
        if log is None:
            return
        try:
            text = export_atif(log.parent, read_log(log).entries, __version__)
        except UserError as error:
            self.logger.warning("No trajectory: %s", error)
            return
        trajectory = Trajectory.model_validate(json.loads(text))
        (self.logs_dir / "trajectory.json").write_text(text, encoding="utf-8")
        totals = trajectory.final_metrics
        context.n_input_tokens, context.n_cache_tokens = totals.total_prompt_tokens, totals.total_cached_tokens
        context.n_output_tokens, context.cost_usd = totals.total_completion_tokens, totals.total_cost_usd
        context.metadata = trajectory.extra
