import json
import os
import sys
import time
from contextlib import ExitStack

import pytest

from agent.providers.sdk import Client
from harness.requests.endpoints import endpoint_of, tier_refs
from harness.session.meters import cost_meter
from harness.settings.schema import Settings
from tests.fake import KEY, Call, Say, clouds
from tests.harness.requests.routes import failure_of, finish_long_task, no_vendor_keys  # noqa: F401
from tests.support import SONNET, plimsoll

SIGNED = {
    "AWS_ACCESS_KEY_ID": clouds.AWS_ID,
    "AWS_SECRET_ACCESS_KEY": clouds.AWS_SECRET,
    "AWS_SESSION_TOKEN": clouds.AWS_SESSION,
}
BEDROCK = {"ANTHROPIC_BEDROCK_BASE_URL": "{url}", "AWS_REGION": clouds.REGION}
MANTLE = {"ANTHROPIC_BEDROCK_MANTLE_BASE_URL": "{url}/anthropic", "AWS_REGION": clouds.REGION}
VERTEX = {"ANTHROPIC_VERTEX_BASE_URL": "{url}/v1", "ANTHROPIC_VERTEX_PROJECT_ID": clouds.PROJECT}
FOUNDRY, AZURE = {"ANTHROPIC_FOUNDRY_BASE_URL": "{url}/anthropic/"}, {"AZURE_OPENAI_ENDPOINT": "{url}/"}
ROUTES = {
    "bedrock signed": (clouds.Bedrock, BEDROCK | SIGNED | {"CLAUDE_CODE_USE_BEDROCK": "1"}),
    "bedrock key": (clouds.Bedrock, BEDROCK | {"AWS_BEARER_TOKEN_BEDROCK": KEY}),
    "bedrock-mantle signed": (clouds.Mantle, MANTLE | SIGNED),
    "bedrock-mantle key": (clouds.Mantle, MANTLE | {"AWS_BEARER_TOKEN_BEDROCK": KEY}),
    "vertex account": (clouds.Vertex, VERTEX | {"CLOUD_ML_REGION": "global"}),
    "foundry key": (clouds.Azure, FOUNDRY | {"ANTHROPIC_FOUNDRY_API_KEY": KEY}),
    "foundry token": (clouds.Azure, FOUNDRY | {"ANTHROPIC_FOUNDRY_AUTH_TOKEN": clouds.ENTRA_TOKEN}),
    "azure key": (clouds.Azure, AZURE | {"AZURE_OPENAI_API_KEY": KEY, "OPENAI_API_VERSION": "2024-02-01"}),
    "azure token": (
        clouds.Azure,
        {"AZURE_OPENAI_ENDPOINT": "{url}/openai/v1/", "AZURE_OPENAI_AD_TOKEN": clouds.ENTRA_TOKEN},
    ),
}


@pytest.fixture
def cloud(fake, monkeypatch, tmp_path):
    def serve(route):
        door, variables = ROUTES[route]
        if extra := {clouds.Bedrock: "boto3", clouds.Mantle: "boto3", clouds.Vertex: "google.auth"}.get(door):
            pytest.importorskip(extra)
        server = stack.enter_context(clouds.serving(fake, door))
        for name, value in variables.items():
            monkeypatch.setenv(name, value.format(url=server.url))
        if door is clouds.Vertex:
            monkeypatch.setenv(
                "GOOGLE_APPLICATION_CREDENTIALS", clouds.google_account(server, tmp_path / "google.json")
            )
        return server

    with ExitStack() as stack:
        yield serve


@pytest.mark.usefixtures("no_vendor_keys")
@pytest.mark.parametrize("route", ROUTES)
async def test_the_variables_alone_finish_a_task_with_a_checkpoint(start, fake, repo, cloud, route):
    cloud(route)
    mantle = "mantle" in route  # it shares its variables with the classic route, so it has to be named
    session = await finish_long_task(start, fake, repo, model="bedrock-mantle" if mantle else None)
    assert session.history.pin.model.endpoint == route.split()[0]
    assert cost_meter(session).dollars == pytest.approx(fake.bill * (1.1 if mantle else 1))  # a region costs more


@pytest.mark.parametrize("route", ["bedrock signed", "bedrock-mantle signed", "vertex account", "foundry key"])
async def test_a_cloud_stands_by_for_the_same_model(start, fake, cloud, monkeypatch, route):
    server = cloud(route)
    monkeypatch.setenv("ANTHROPIC_API_KEY", "sk-for-anthropic-alone")
    monkeypatch.setenv("ANTHROPIC_CUSTOM_HEADERS", "X-Gateway-Key: sk-for-anthropic-alone")
    session = await start(models={SONNET: {"standby": [route.split()[0]]}})
    fake.script(Say(calls=Call("bash", command="true"), thinking="Signed."), "Finished.")
    fake.fail(529, times=3, after=1)
    await session.run("Hello")
    last = fake.steps[-1]
    assert server.paths and last.reply.text == "Finished." and not fake.refused
    assert "thinking" in [block.kind for block in last.blocks]
    assert "sk-for-anthropic-alone" not in str(last.headers)


async def test_tiers_stay_in_the_pinned_bedrock_region(start, cloud):
    refs = tier_refs((await start()).settings, "bedrock/eu.anthropic.claude-sonnet-5-6")
    assert refs["fast"] == "bedrock/eu.anthropic.claude-haiku-5-5"


@pytest.mark.parametrize("fault", ["error_in_200", "malformed"])
async def test_a_broken_bedrock_stream_is_tried_again(start, fake, cloud, fault):
    cloud("bedrock key")
    fake.fail(fault)
    session = await start(model="bedrock")
    await session.run("Hello")
    assert [seen.fault for seen in fake.requests[:2]] == [fault, None]


async def test_a_wrong_signature_is_refused_once_with_advice(start, fake, cloud, monkeypatch):
    server = cloud("bedrock signed")
    monkeypatch.setattr(clouds, "AWS_SECRET", "another")
    said = await failure_of(start(model="bedrock"))
    assert "signature" in said and "AWS_PROFILE" in said and len(server.paths) == 1


@pytest.mark.parametrize(
    ("route", "unset", "named"),
    [
        ("bedrock key", "AWS_REGION", "AWS_REGION"),
        ("vertex account", "CLOUD_ML_REGION", "CLOUD_ML_REGION"),
        ("vertex account", "ANTHROPIC_VERTEX_PROJECT_ID", "ANTHROPIC_VERTEX_PROJECT_ID"),
        ("vertex account", "GOOGLE_APPLICATION_CREDENTIALS", "gcloud auth application-default login"),
        ("foundry key", "ANTHROPIC_FOUNDRY_BASE_URL", "ANTHROPIC_FOUNDRY_RESOURCE"),
        ("azure key", "AZURE_OPENAI_ENDPOINT", "AZURE_OPENAI_ENDPOINT"),
    ],
)
async def test_what_is_missing_is_named(start, cloud, monkeypatch, route, unset, named):
    cloud(route)
    monkeypatch.delenv(unset)
    assert named in await failure_of(start(model=route.split()[0]))


async def test_a_missing_extra_is_named(start, cloud, monkeypatch):
    cloud("bedrock key")
    monkeypatch.setitem(sys.modules, "boto3", None)
    assert "plimsoll-agent[bedrock]" in await failure_of(start(model="bedrock"))


async def test_a_deployment_under_its_own_name(start, fake, repo, cloud):
    cloud("azure key")
    session = await finish_long_task(
        start, fake, repo, model="azure/prod", models={"azure/prod": {"base": "gpt-6.2-sol"}}
    )
    meter = cost_meter(session)
    assert meter.dollars == pytest.approx(fake.bill) and not meter.fallback
    assert ".base" in await failure_of(start(model="azure/other", models={"other": {"base": "gpt-6-luna"}}))


@pytest.mark.parametrize("route", ["bedrock signed", "bedrock-mantle signed"])
async def test_a_blank_token_does_not_take_the_place_of_a_signature(start, cloud, monkeypatch, route):
    cloud(route)
    monkeypatch.setenv("AWS_BEARER_TOKEN_BEDROCK", "")
    assert (await (await start(model=route.split()[0])).run("Hello")).outcome == "done"


@pytest.mark.parametrize(
    ("route", "host"),
    [
        ("bedrock key", "bedrock-runtime.eu-west-1.amazonaws.com"),
        ("vertex account", "aiplatform.googleapis.com"),
        ("foundry key", "ours.services.ai.azure.com"),
    ],
)
def test_a_blank_address_leaves_the_usual_one(cloud, monkeypatch, route, host):
    cloud(route)
    endpoint = route.split()[0]
    monkeypatch.setenv(f"ANTHROPIC_{endpoint.upper()}_BASE_URL", "")
    monkeypatch.setenv("ANTHROPIC_FOUNDRY_RESOURCE", "ours")
    assert Client(endpoint_of(Settings(), endpoint).address()).host == host  # making one contacts nothing


@pytest.fixture
def az(home, cloud, monkeypatch):
    """`az(endpoint, script)` leaves no key, and puts a stand-in for Azure's command on the path."""
    pytest.importorskip("azure.identity")
    monkeypatch.setenv("PATH", str(home), prepend=os.pathsep)

    def install(endpoint, script):
        cloud(f"{endpoint} key")
        monkeypatch.delenv("AZURE_OPENAI_API_KEY" if endpoint == "azure" else "ANTHROPIC_FOUNDRY_API_KEY")
        (home / "az").write_text(f'#!/bin/sh\necho "$@" >> {home}/asked\n{script}\n')
        (home / "az").chmod(0o755)

    return install


@pytest.mark.parametrize(("endpoint", "audience"), [("foundry", "ai.azure.com"), ("azure", "cognitiveservices")])
@pytest.mark.parametrize(("lifetime_s", "fetches"), [(3_600, 1), (60, 2)])
async def test_an_entra_token_is_fetched_and_renewed(start, fake, home, az, endpoint, audience, lifetime_s, fetches):
    token = {"accessToken": clouds.ENTRA_TOKEN, "expires_on": int(time.time()) + lifetime_s}
    az(endpoint, f"echo '{json.dumps(token)}'")
    fake.script(Call("read", path="."), "Finished.")
    assert (await (await start(model=endpoint)).run("Hello")).outcome == "done"
    assert (home / "asked").read_text().count(audience) == fetches


def test_a_missing_azure_login_takes_one_line(repo, az):
    az("azure", "echo \"Please run 'az login'\" >&2; exit 1")
    done = plimsoll("-p", "Hello", "--model", "azure", cwd=repo)
    assert done.returncode == 1 and "`az login`" in done.stderr and len(done.stderr.splitlines()) == 1


@pytest.mark.parametrize("model", [None, "claude-opus-5-6", "bedrock/us.anthropic.claude-haiku-4-5"])
async def test_a_chosen_cloud_beats_a_stray_key_and_takes_older_models(start, fake, cloud, model):
    cloud("bedrock signed")
    session = await start(model=model)
    assert (await session.run("Hello")).outcome == "done"
    assert session.history.pin.model.endpoint == "bedrock"
    assert fake.steps[0].headers["authorization"].startswith("AWS4")
    assert not fake.refused
