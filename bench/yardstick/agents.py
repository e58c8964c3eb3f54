"""How to start each agent on its default settings, in an empty home, against the local endpoint."""

from __future__ import annotations

import json
import os
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path

KEY = "sk-ant-yardstick-not-a-real-key-0000000000"


@dataclass
class Launch:
    interactive: list[str]
    one_shot: list[str]  # the prompt is appended
    env: dict[str, str] = field(default_factory=dict)
    files: dict[str, str] = field(default_factory=dict)  # relative to the home folder


def plimsoll(url: str, model: str, repo: Path) -> Launch:
    argv = ["plimsoll", "--model", f"anthropic/{model}"]
    return Launch(argv, [*argv, "-p"], {"ANTHROPIC_BASE_URL": url})


def claude(url: str, model: str, repo: Path) -> Launch:
    argv = ["claude", "--allowedTools=Bash", "--permission-mode", "acceptEdits", "--model", model]
    state = {
        "hasCompletedOnboarding": True,
        "customApiKeyResponses": {"approved": [KEY[-20:]]},
        "projects": {str(repo): {"hasTrustDialogAccepted": True}},
    }
    env = {"ANTHROPIC_BASE_URL": url, "CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC": "1"}
    return Launch(argv, [*argv, "-p"], env, {".claude.json": json.dumps(state)})


def pi(url: str, model: str, repo: Path) -> Launch:
    argv = ["pi", "--provider", "anthropic", "--model", model]
    models = {"providers": {"anthropic": {"baseUrl": url}}}
    return Launch(argv, [*argv, "-p"], {"PI_OFFLINE": "1"}, {".pi/agent/models.json": json.dumps(models)})


def opencode(url: str, model: str, repo: Path) -> Launch:
    config = {
        "model": f"anthropic/{model}",
        "autoupdate": False,
        "provider": {"anthropic": {"options": {"baseURL": f"{url}/v1"}}},
    }
    env = {
        "OPENCODE_DISABLE_MODELS_FETCH": "1",
        "OPENCODE_DISABLE_LSP_DOWNLOAD": "1",
        "OPENCODE_DISABLE_DEFAULT_PLUGINS": "1",
    }
    return Launch(["opencode"], ["opencode", "run"], env, {".config/opencode/opencode.json": json.dumps(config)})


def codex(url: str, model: str, repo: Path) -> Launch:
    """Codex speaks only the Responses protocol, so it takes part in `start` alone."""
    config = (
        f'model_provider = "local"\ncheck_for_update_on_startup = false\n[analytics]\nenabled = false\n'
        f'[model_providers.local]\nname = "local"\nbase_url = "{url}/v1"\nenv_key = "ANTHROPIC_API_KEY"\n'
        f'[projects."{repo}"]\ntrust_level = "trusted"\n'
    )
    return Launch(["codex"], ["codex", "exec"], files={".codex/config.toml": config})


AGENTS: dict[str, Callable[[str, str, Path], Launch]] = {f.__name__: f for f in (plimsoll, claude, pi, opencode, codex)}


def prepare(name: str, url: str, model: str, repo: Path, home: Path) -> Launch:
    launch = AGENTS[name](url, model, repo)
    for relative, text in launch.files.items():
        (home / relative).parent.mkdir(parents=True, exist_ok=True)
        (home / relative).write_text(text)
    launch.env |= {
        "PATH": os.environ["PATH"], "HOME": str(home), "SHELL": "/bin/bash", "LANG": "C.UTF-8",
        "TERM": "xterm-256color", "COLORTERM": "truecolor", "ANTHROPIC_API_KEY": KEY,
    }  # fmt: skip
    return launch
