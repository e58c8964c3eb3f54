import shutil

from harness.features.permissions.guarded_files import GuardedFileScanner
from harness.features.permissions.rules import Rules


def test_it_follows_new_moved_and_removed_folders(repo):
    (repo / "a/b/node_modules/x").mkdir(parents=True)
    (repo / "a/b/node_modules/x/test.key").touch()
    (repo / "a/.env").mkdir()  # a virtual environment
    scanner = GuardedFileScanner([repo], Rules())
    assert not scanner.update().secrets
    (repo / "a/b/.env").touch()
    assert not scanner.update(most=1).secrets
    assert scanner.update().secrets == (repo / "a/b/.env",)
    (repo / "a").rename(repo / "moved")
    assert scanner.update(most=1).secrets == (repo / "moved/b/.env",)
    shutil.rmtree(repo / "moved")
    assert not scanner.update().secrets
