import shutil

import pytest

from harness.policy.rules import Rules
from harness.sandbox import folder_watch
from harness.sandbox.guarded_files import GuardedFileScanner


@pytest.mark.parametrize("watches", [0, 100])
def test_it_follows_new_moved_and_removed_folders(repo, monkeypatch, watches):
    monkeypatch.setattr(folder_watch, "MOST_FOLDERS", watches)
    (repo / "a/b/node_modules/x").mkdir(parents=True)
    (repo / "a/b/node_modules/x/test.key").touch()
    (repo / "a/.env").mkdir()  # a virtual environment
    scanner = GuardedFileScanner(repo, Rules())
    assert not scanner.update().secrets
    (repo / "a/b/.env").touch()
    assert not scanner.is_current()
    assert scanner.update().secrets == (repo / "a/b/.env",)
    (repo / "a").rename(repo / "moved")
    assert scanner.update(thorough=False).secrets == (repo / "moved/b/.env",)
    (repo / "moved").rename(repo.parent / "away")
    (repo / "moved/b").mkdir(parents=True)
    (repo / "moved/b/new.key").touch()
    assert scanner.update().secrets == (repo / "moved/b/new.key",)
    shutil.rmtree(repo / "moved")
    assert not scanner.update().secrets
    assert scanner.is_current() == bool(watches)
    scanner.close()
