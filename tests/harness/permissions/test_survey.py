import shutil

from harness.permissions.rules import Rules
from harness.permissions.survey import Survey


def test_it_follows_new_moved_and_removed_folders(repo):
    (repo / "a/b/node_modules/x").mkdir(parents=True)
    (repo / "a/b/node_modules/x/test.key").touch()
    (repo / "a/.env").mkdir()  # a virtual environment
    survey = Survey([repo], Rules())
    assert not survey.update().secrets
    (repo / "a/b/.env").touch()
    assert not survey.update(most=1).secrets
    assert survey.update().secrets == (repo / "a/b/.env",)
    (repo / "a").rename(repo / "moved")
    assert survey.update(most=1).secrets == (repo / "moved/b/.env",)
    shutil.rmtree(repo / "moved")
    assert not survey.update().secrets
