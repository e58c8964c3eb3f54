import os
import shutil
import signal
import sys

import pytest

from plimsoll import collector

PROVIDER_PREFIXES = ("ANTHROPIC_", "OPENAI_", "AWS_", "AZURE_", "GOOGLE_", "CLOUD", "CLAUDE_CODE_USE_", "XDG_")
PROVIDER_SUFFIXES = ("_API_KEY", "_PROXY")
# A machine's own authorities. No server on loopback needs them, and each bundle would cost every session some 10 ms.
AUTHORITIES = ("SSL_CERT_FILE", "SSL_CERT_DIR", "REQUESTS_CA_BUNDLE", "CURL_CA_BUNDLE", "NODE_EXTRA_CA_CERTS")
AUTHORITIES += ("GIT_SSL_CAINFO",)

collector.tune()  # with both SDKs loaded, each full collection is slow
signal.signal(signal.SIGINT, signal.default_int_handler)  # a suite started with `&` would hand it down as ignored


@pytest.fixture(autouse=True)
def home(tmp_path_factory, monkeypatch):
    """Every test has an empty home, no provider variables and no keyring."""
    folder = tmp_path_factory.mktemp("home")
    for name in list(os.environ):
        if name.startswith(PROVIDER_PREFIXES) or name.upper().endswith(PROVIDER_SUFFIXES) or name in AUTHORITIES:
            monkeypatch.delenv(name)
    monkeypatch.setenv("HOME", str(folder))
    monkeypatch.setenv("PATH", os.path.dirname(sys.executable), prepend=os.pathsep)  # so that the sandbox shows it
    monkeypatch.setenv("SHELL", "bash")
    monkeypatch.delenv("CODEX_HOME", raising=False)
    monkeypatch.setenv("PYTHON_KEYRING_BACKEND", "keyring.backends.fail.Keyring")
    monkeypatch.setenv("BROWSER", "true")  # or a sign-in would open a real one
    monkeypatch.setenv("AWS_EC2_METADATA_DISABLED", "true")  # the clouds' libraries would ask a metadata address
    monkeypatch.setenv("NO_GCE_CHECK", "true")
    monkeypatch.setenv("AZURE_TOKEN_CREDENTIALS", "AzureCliCredential")
    return folder


@pytest.fixture
def repo(tmp_path):
    folder = tmp_path.resolve() / "repo"
    folder.mkdir()
    return folder


@pytest.fixture(scope="session")
def prices(tmp_path_factory):
    """As a user's cache holds them after the first launch of the day. Looking them up would slow each launch."""
    from agent.providers.prices import PriceList
    from harness.requests.connections import USUAL_MODELS

    PriceList(folder := tmp_path_factory.mktemp("prices"), USUAL_MODELS).find(USUAL_MODELS[0])
    return folder


@pytest.fixture
def fake(home, monkeypatch, prices):
    """The fake provider, with the provider variables pointing at it."""
    from harness.paths import cache_dir
    from tests.fake import FakeProvider

    shutil.copytree(prices, cache_dir(), dirs_exist_ok=True)
    with FakeProvider() as server:
        for name, value in server.env().items():
            monkeypatch.setenv(name, value)
        yield server


@pytest.fixture
async def start(fake, repo, monkeypatch):
    """`await start(window=8000)` opens a session in `repo` on the fake's clock. Its `frontend` is a Person."""
    from harness.assembly.launch import Launch, open_session
    from tests.support import SONNET, Person, inside

    monkeypatch.setattr("harness.sandbox.containers._MARKER_FILES", ())  # the tests may run in one
    for name in ("container", "KUBERNETES_SERVICE_HOST"):
        monkeypatch.delenv(name, raising=False)
    opened = []

    async def open_one(*, resume=None, fork=False, person=None, root=repo, **flags):
        defaults = {"retries": {"first_wait_s": 0}}
        defaults |= {} if resume is not None or "tier" in flags else {"model": SONNET}
        flags = {name: value for name, value in (defaults | flags).items() if value is not None}
        person = person or Person()
        opened.append(inside(await open_session(Launch(root, flags, resume, fork, fake.clock), person), person))
        return opened[-1]

    yield open_one
    for session in opened:
        for each in [*session.frontend.switched, session]:
            await each.close()
        await session.connections.close()
