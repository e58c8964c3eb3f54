import shutil
import sys

import pytest

from tests.support import Person

needs_sandbox = pytest.mark.skipif(
    sys.platform != "linux" or not shutil.which("bwrap"), reason="only the Linux sandbox reports writes"
)


@pytest.fixture(params=[pytest.param("auto", marks=needs_sandbox), "unrestricted"], ids=["sandbox", "no sandbox"])
def mode(request):
    """The two ways in which a command's changes are found."""
    return request.param


@pytest.fixture
async def session(start):
    return await start()


@pytest.fixture
async def unattended(start):
    return await start(person=Person(interactive=False))


@pytest.fixture
async def either(start, mode):
    return await start(mode=mode, person=Person(interactive=False))
