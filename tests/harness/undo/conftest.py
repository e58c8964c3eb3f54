import pytest

from tests.support import Person


@pytest.fixture
async def session(start):
    return await start()


@pytest.fixture
async def unattended(start):
    return await start(person=Person(interactive=False))
