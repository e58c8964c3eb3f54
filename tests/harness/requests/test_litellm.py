"""Against a real LiteLLM proxy. Set PLIMSOLL_LITELLM to its `litellm` executable."""

import json
import os
import re
import socket
import subprocess
import time

import pytest

from harness.log.entries import Notice
from harness.session.meters import cost_meter
from harness.settings.load import user_settings_path
from tests.fake import KEY, Call, FakeProvider, Say
from tests.harness.requests.test_doctor import obedient
from tests.support import plimsoll

LITELLM = os.environ.get("PLIMSOLL_LITELLM")
pytestmark = pytest.mark.skipif(not LITELLM, reason="PLIMSOLL_LITELLM is not set")

PRIMARY, STANDBY = "claude-sonnet-5-6", "claude-opus-5-6"
LONG = "Keep the harbour log in order. " * 1500


@pytest.fixture(scope="module")
def gateway(tmp_path_factory):
    folder = tmp_path_factory.mktemp("litellm")
    with socket.socket() as free:
        free.bind(("127.0.0.1", 0))
        port = free.getsockname()[1]
    with FakeProvider() as primary, FakeProvider() as standby, open(folder / "log", "w") as log:
        config = {
            "model_list": [
                {"model_name": name, "litellm_params": {"model": f"anthropic/{name}", "api_base": url, "api_key": KEY}}
                for name, url in ((PRIMARY, primary.url), (STANDBY, standby.url))
            ],
            "router_settings": {"fallbacks": [{PRIMARY: [STANDBY]}], "num_retries": 0, "disable_cooldowns": True},
            "general_settings": {"master_key": KEY},
        }
        (folder / "config.yaml").write_text(json.dumps(config))
        offline = ("LITELLM_LOCAL_MODEL_COST_MAP", "LITELLM_LOCAL_ANTHROPIC_BETA_HEADERS", "LITELLM_LOCAL_BLOG_POSTS")
        env = {"PATH": os.environ["PATH"], "HOME": str(folder)} | dict.fromkeys(offline, "True")
        command = [LITELLM, "--config", "config.yaml", "--host", "127.0.0.1", "--port", str(port), "--telemetry=False"]
        with subprocess.Popen(command, cwd=folder, env=env, stdout=log, stderr=log) as proxy:
            try:
                while not _listening(port):
                    assert proxy.poll() is None, (folder / "log").read_text()
                    time.sleep(0.2)
                yield f"http://127.0.0.1:{port}", primary, standby
            finally:
                proxy.terminate()


def _listening(port):
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0


@pytest.mark.parametrize("protocol", ["chat", "messages"])
async def test_markers_pass_through_and_the_gateways_fallback_is_reported(start, gateway, protocol):
    url, primary, standby = gateway
    billed = primary.bill + standby.bill
    endpoint = {"base_url": url, "protocol": protocol, "api_key_env": "OPENAI_API_KEY"}
    session = await start(model=f"gate/{PRIMARY}", endpoints={"gate": endpoint})
    primary.script(Say(thinking="Let me look.", calls=Call("bash", command="true")), "ok")
    ended = await session.run(f"{protocol} {LONG}")
    assert ended.outcome == "done", ended
    assert session.history.charges[1].usage.read == primary.steps[-2].usage.prompt
    assert not any(charge.fallback or charge.miss for charge in session.history.charges)

    primary.fail(529)
    assert (await session.run("again")).outcome == "done"
    charge = session.history.charges[-1]
    assert (charge.fallback, charge.served, charge.miss) == (True, STANDBY, "model changed")
    assert STANDBY in cost_meter(session).fallback
    assert [note.level for note in session.frontend.seen(Notice) if note.topic == "fallback"] == ["warning"]

    await session.run("and back")
    assert cost_meter(session).fallback is None and not primary.refused + standby.refused
    assert cost_meter(session).dollars == pytest.approx(primary.bill + standby.bill - billed, rel=0.01)


@pytest.mark.parametrize("protocol", ["chat", "messages"])
def test_the_full_check_passes(gateway, repo, monkeypatch, protocol):
    url, primary, _ = gateway
    by_tools = {("echo",): Call("echo", text="ping"), ("web_search",): primary.on_search}  # no purpose gets through
    monkeypatch.setattr(primary, "respond", lambda seen: by_tools.get(tuple(seen.tools)) or obedient(seen))
    earlier = len(primary.requests)
    user_settings_path().parent.mkdir(parents=True)
    user_settings_path().write_text(f'[endpoints.gate]\nbase_url="{url}"\nprotocol="{protocol}"\napi_key_env="GATE"\n')
    run = plimsoll("doctor", "--full", "--model", f"gate/{PRIMARY}", cwd=repo, env={"GATE": KEY})
    print(run.stdout, run.stderr, primary.refused)
    assert ("low" in {seen.effort for seen in primary.requests[earlier:-1]}) == (protocol == "messages")
    assert run.returncode == 0 and re.search(r"^ok +cache reads", run.stdout, re.MULTILINE)
