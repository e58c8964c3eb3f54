"""What differs on a Mac and in WSL, made to run on Linux. With --platforms, the tests that it bears on run again."""

import sys
import tempfile
from pathlib import Path

import pytest

from tests.caseless import mounted

UNDO, PERMISSIONS = "tests/harness/undo/", "tests/harness/permissions/"
RULES = tuple(f"{PERMISSIONS}test_{name}.py" for name in ("judge", "approvals", "modes", "guarded_files"))
PATHS = tuple(f"tests/tools/test_{name}.py" for name in ("edit", "grep"))
SUITES = {"unreported": (PERMISSIONS, UNDO), "caseless": (*PATHS, *RULES, UNDO, "tests/harness/worktrees/")}


def pytest_addoption(parser):
    parser.addoption("--platforms", action="store_true", help="also with no write reports, and on a caseless disk")


def pytest_generate_tests(metafunc):
    """A test that is marked with a platform always has that one."""
    test = metafunc.definition
    if metafunc.config.option.platforms and sys.platform == "linux" and not any(map(test.get_closest_marker, SUITES)):
        others = [name for name, suites in SUITES.items() if test.nodeid.startswith(suites)]
        if others:
            metafunc.parametrize("platform", ["usual", *others], indirect=True)


def pytest_collection_modifyitems(items):
    items[:] = filter(_bears_on, items)


def _bears_on(test):
    given = test.callspec.params if hasattr(test, "callspec") else {}
    if given.get("platform") == "unreported":
        is_confined = {"start", "bubblewrap"} & {*test.fixturenames} and given.get("mode") != "unrestricted"
        return is_confined and not test.get_closest_marker("needs_reports")
    if given.get("platform") == "caseless":
        is_twin = test.nodeid.startswith(UNDO) and given.get("mode") == "auto"  # the other finds changes as a Mac does
        return "repo" in test.fixturenames and not is_twin and not test.get_closest_marker("needs_own_disk")
    return True


@pytest.fixture
def platform(request):
    return getattr(request, "param", "usual")


@pytest.fixture(autouse=True)
def reports(request, platform, monkeypatch):
    """Whether the sandbox reports writes and connections."""
    if sys.platform != "linux":
        if request.node.get_closest_marker("needs_reports"):
            pytest.skip("only the Linux sandbox has reports")
        return False
    if platform == "unreported" or request.node.get_closest_marker("unreported"):
        from harness.sandbox import sandbox

        monkeypatch.setattr(sandbox, "BACKENDS", (sandbox.UnreportedBubblewrap,))
        return False
    return True


@pytest.fixture(scope="session")
def caseless_disk(tmp_path_factory):
    with mounted(tmp_path_factory.mktemp("disk").resolve(), names_kept_s=0) as folder:
        yield folder


@pytest.fixture(scope="session")
def quick_caseless_disk(tmp_path_factory):
    """For tests that give each file one name. The kernel need not ask the disk at every step of a path."""
    with mounted(tmp_path_factory.mktemp("disk").resolve(), names_kept_s=60) as folder:
        yield folder


@pytest.fixture
def caseless_folder(caseless_disk):
    return Path(tempfile.mkdtemp(dir=caseless_disk))


@pytest.fixture
def tmp_path(tmp_path, request, platform):
    if request.node.get_closest_marker("caseless") or (
        platform == "caseless" and request.node.nodeid.startswith(PATHS)
    ):
        return request.getfixturevalue("caseless_folder")
    if platform == "caseless":
        return Path(tempfile.mkdtemp(dir=request.getfixturevalue("quick_caseless_disk")))
    return tmp_path
