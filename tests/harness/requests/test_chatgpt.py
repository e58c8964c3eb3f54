import asyncio
import json
import os
import signal
import subprocess
import threading
import time

import httpx2
import pytest
from cryptography.hazmat.primitives.asymmetric import rsa
from msgspec.structs import replace

from agent.provider import ProviderError
from harness.assembly.setup import sign_in_with_chatgpt
from harness.errors import UserError
from harness.log.entries import Notice
from harness.requests.chatgpt.login import current_login, fresh_token, login_file, login_locked, store_login
from harness.session.meters import cost_meter
from tests.fake import Call
from tests.fake.chatgpt import CLIENT_ID, WINDOW, chatgpt
from tests.harness.requests.routes import failure_of, finish_long_task
from tests.support import COMMAND, plimsoll


@pytest.fixture
def openai(fake, monkeypatch):
    with chatgpt(fake) as server:
        monkeypatch.setenv("PLIMSOLL_CHATGPT_URL", server.url)
        yield server


async def sign_in():
    """As a browser would."""
    visits = []

    def visit(url):
        visits.append(asyncio.create_task(asyncio.to_thread(httpx2.get, url, follow_redirects=True)))

    try:
        return await sign_in_with_chatgpt(visit)
    finally:
        assert "go back to Plimsoll" in (await visits[0]).text


def expire():
    store_login(replace(current_login(), expires_at=time.time() - 1))


async def test_a_plan_finishes_a_task_and_wins_over_a_key(start, fake, repo, openai):
    assert "user@example.com" in await sign_in()
    session = await finish_long_task(start, fake, repo)
    model, meter = session.history.pin.model, cost_meter(session)
    assert (model.ref, model.input_limit, model.cache.can_refresh) == ("chatgpt/gpt-6.2-sol", WINDOW, False)
    assert meter.api_equivalent and meter.dollars == pytest.approx(fake.bill)
    assert login_file().stat().st_mode & 0o777 == 0o600
    assert len({(seen.headers["session-id"], seen.headers["session_id"]) for seen in fake.requests}) == 1
    assert "adapted" not in [notice.topic for notice in session.frontend.seen(Notice)]


async def test_a_refused_token_is_renewed_and_tokens_are_masked(start, fake, repo, openai):
    await sign_in()
    session = await start(model="chatgpt")
    await session.run("Hello")
    openai.access = None

    def leak(seen):
        (repo / "notes.txt").write_text(f"{openai.access} {openai.refresh}")
        return Call("read", path="notes.txt")

    fake.script(leak, "Finished.")
    await session.run("Again")
    assert (openai.refreshes, fake.steps[-1].reply.text) == (1, "Finished.")
    assert openai.access not in fake.steps[-1].text and openai.refresh not in fake.steps[-1].text


async def test_at_the_plans_limit_it_stops_and_links_to_the_usage(start, openai):
    await sign_in()
    openai.over_limit = True
    assert "chatgpt.com/settings/usage" in await failure_of(start(model="chatgpt"))
    assert openai.paths.count("/v1/responses") == 1


async def test_renewals_at_once_spend_the_refresh_token_once(openai):
    await sign_in()
    expire()
    assert await asyncio.gather(fresh_token(None), fresh_token(None)) == [openai.access] * 2
    assert openai.refreshes == 1
    openai.refresh = None
    expire()
    with pytest.raises(ProviderError, match="login has ended"):
        await fresh_token(None)


async def test_a_rate_limit_on_renewing_does_not_end_the_login(openai):
    await sign_in()
    openai.busy = True
    store_login(replace(current_login(), expires_at=time.time() + 200))
    assert await fresh_token(None) == openai.access  # it is still good
    expire()
    with pytest.raises(ProviderError) as failure:
        await fresh_token(None)
    assert failure.value.kind == "transient"


async def test_a_kill_after_the_old_token_is_spent_keeps_the_login(openai, repo):
    await sign_in()
    expire()
    killed = threading.Event()

    def kill():
        os.killpg(process.pid, signal.SIGKILL)
        process.wait()
        killed.set()

    openai.on_refresh = kill
    process = subprocess.Popen([*COMMAND, "-p", "Hello"], cwd=repo, stdin=subprocess.DEVNULL, start_new_session=True)
    assert killed.wait(100)
    with login_locked():
        assert current_login().refresh_token == openai.refresh


@pytest.mark.parametrize("wrong", ["iss", "aud", "nonce", "exp", "signer", "scopes"])
async def test_a_wrong_grant_is_not_stored(openai, wrong):
    openai.claims = {wrong: 1 if wrong == "exp" else "other"}
    if wrong == "signer":
        openai.signer = rsa.generate_private_key(65537, 2048)
    elif wrong == "scopes":
        openai.scopes = "openid offline_access"
    with pytest.raises(UserError):
        await sign_in()
    assert current_login() is None


async def test_a_second_sign_in_keeps_the_client_and_the_installation(openai):
    await sign_in()
    await sign_in()
    first, second = openai.asked
    assert (second["client_id"], second["ext_agent_host_id"]) == (CLIENT_ID, first["ext_agent_host_id"])
    assert first["state"] != second["state"] and first["nonce"] != second["nonce"]


def test_the_commands_with_a_pasted_address(openai, repo):
    pipe = subprocess.PIPE
    with subprocess.Popen([*COMMAND, "login"], cwd=repo, stdin=pipe, stdout=pipe, text=True) as login:
        back = httpx2.get(next(line for line in login.stdout if line.startswith("http")).strip()).headers["location"]
        login.stdin.write(back.replace("state=", "state=old") + "\n")
        login.stdin.flush()
        assert any("not the address" in line for line in login.stdout)
        assert "Signed in to ChatGPT" in login.communicate(back + "\r\n")[0]
    result = json.loads(plimsoll("-p", "Hello", "--output-format", "json", cwd=repo).stdout)
    assert result["api_equivalent"] and result["dollars"] > 0
    assert plimsoll("logout", cwd=repo).stdout == "Signed out of ChatGPT.\n"
    assert openai.refresh is None and current_login() is None
