import pytest

from tests.support import SONNET
from tests.tui.driver import running
from tui.dialogs import question
from tui.options import Options


@pytest.fixture(autouse=True)
def no_desktop(monkeypatch):
    """No test reaches a real clipboard."""
    for name in ("NO_COLOR", "DISPLAY", "WAYLAND_DISPLAY", "TMUX", "WSL_DISTRO_NAME", "VISUAL"):
        monkeypatch.delenv(name, raising=False)
    monkeypatch.setattr("tui.desktop.COPIERS", ())


@pytest.fixture
def unhurried(monkeypatch):
    """The user has always paused long enough for a question to take keys."""
    monkeypatch.setattr(question, "QUIET_S", 0)


@pytest.fixture
def tui(fake, repo, unhurried):
    """`async with tui(mode="ask") as ui:` runs the app on the fake provider."""

    def open_one(*, size=(100, 30), wait=True, prompt="", resume=None, pick=False, banner="", **flags):
        defaults = {"retries": {"first_wait_s": 0}, "cache": {"refresh": False}}
        defaults |= {} if resume is not None or "tier" in flags else {"model": SONNET}
        options = Options(
            prompt, defaults | flags, repo, resume, pick=pick, banner=banner, launch={"clock": fake.clock}
        )
        return running(options, size, flags.get("theme", "dark"), wait)

    return open_one
