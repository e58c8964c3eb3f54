"""A home and a repository, as commits b68ae84 (format 1) and 4dcb693 (format 2) wrote them. They are never made again.

Each has every setting of its time at its default, a theme, a server with its key, an "always" rule, and trust in the
repository's own settings. The second also has a ChatGPT login.
"""

import shutil
from pathlib import Path

import pytest

from harness.paths import data_dir
from harness.project import Project
from harness.requests.chatgpt.login import current_login
from harness.settings.load import user_settings_path
from tests.fake import KEY


@pytest.fixture
def stored(request, tmp_path, home, repo, fake):
    shutil.unpack_archive(Path(__file__).with_name(f"format_{request.param}.tar.gz"), tmp_path / "old", filter="data")
    shutil.copytree(tmp_path / "old/home/.config/plimsoll", user_settings_path().parent, dirs_exist_ok=True)
    shutil.copytree(tmp_path / "old/home/.local/share/plimsoll", data_dir(), dirs_exist_ok=True)
    shutil.copytree(tmp_path / "old/repo", repo, dirs_exist_ok=True)
    Project(Path("/tmp/sample/repo")).folder.rename(Project(repo).folder)
    user_settings_path().write_text(user_settings_path().read_text().replace("http://127.0.0.1:1", fake.url))


@pytest.mark.parametrize("stored", [1, 2], indirect=True)
async def test_settings_keys_rules_and_trust_all_hold(stored, start, fake):
    session = await start(model=None)
    assert (await session.run("Hello")).outcome == "done"
    assert (session.settings.theme, session.history.pin.model.ref) == ("light", "box/local-model")
    assert fake.steps[0].headers["authorization"] == f"Bearer {KEY}"
    assert set(session.settings.permissions.allow) == {"bash(make test)", "bash(npm test)"}
    assert not session.frontend.questions


@pytest.mark.parametrize("stored", [2], indirect=True)
def test_the_login_holds(stored):
    login = current_login()
    assert (login.email, login.refresh_token) == ("user@example.com", "made-up-refresh-token")
