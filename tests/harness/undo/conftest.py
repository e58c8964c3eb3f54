import shutil

import pytest

from tests.support import Person

needs_sandbox = pytest.mark.skipif(not any(map(shutil.which, ("bwrap", "sandbox-exec"))), reason="needs a sandbox")


@pytest.fixture(params=[pytest.param("auto", marks=needs_sandbox), "unrestricted"], ids=["sandbox", "no sandbox"])
def mode(request):
    """The two ways in which a command's changes are found."""
    return request.param


@pytest.fixture
def reported(mode, reports):
    return mode == "auto" and reports


@pytest.fixture
async def session(start):
    return await start()


@pytest.fixture
async def unattended(start):
    return await start(person=Person(interactive=False))


@pytest.fixture
async def either(start, mode):
    return await start(mode=mode, person=Person(interactive=False))
