import msgspec
import pytest

from harness.errors import NoProvider, UserError
from harness.requests.endpoints import endpoint_of, resolve, starting_model, tier_refs
from harness.requests.keys import secret_variables, store_key
from harness.settings.schema import Settings

BOX = {"box": {"base_url": "http://127.0.0.1:1", "api_key_env": "BOX_KEY", "tiers": {"fast": "small"}}}


def settings(**fields):
    return msgspec.convert(fields, Settings)


@pytest.mark.parametrize("fields", [{}, {"model": "claude-opus-5-6"}, {"model": "openrouter/a/b"}])
def test_with_no_key_there_is_no_provider(fields):
    with pytest.raises(NoProvider, match="API_KEY"):
        starting_model(settings(**fields))


def test_a_key_for_a_provider_without_tiers_asks_for_a_model_only_if_it_was_stored_here(monkeypatch):
    monkeypatch.setenv("GROQ_API_KEY", "k")
    with pytest.raises(NoProvider):
        starting_model(settings())
    store_key("groq", "sk-stored-000001")
    with pytest.raises(UserError, match="--model groq/ID"):
        starting_model(settings())


def test_tiers_follow_the_key_that_is_there(monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", "k")
    assert starting_model(settings(tier="fast")) == ("openai/gpt-6-luna", "fast")
    store_key("anthropic", "sk-stored-000001")
    assert starting_model(settings()) == ("anthropic/claude-sonnet-5-6", "standard")
    assert starting_model(settings(model="Deep")) == ("anthropic/claude-opus-5-6", "deep")
    assert starting_model(settings(model="gpt-6.2-sol", tier="deep")) == ("openai/gpt-6.2-sol", None)
    assert starting_model(settings(tiers={"standard": "q"}, aliases={"q": "ollama/qwen3"})) == (
        "ollama/qwen3",
        "standard",
    )


def test_tiers_stay_within_an_endpoint():
    own = settings(endpoints=BOX, tiers={"deep": "claude-fable-5-2"})
    assert tier_refs(own, "box/big") == {"fast": "box/small", "standard": "box/big", "deep": "box/big"}
    assert resolve(own, "deep", within="anthropic/claude-haiku-4-5") == "anthropic/claude-fable-5-2"
    assert resolve(own, "fast", within="anthropic/claude-opus-5") == "anthropic/claude-haiku-5-5"
    for ref in ("openai/gpt-oss-20b", "anthropic/granite", "openrouter/qwen/qwen3", "demo/scripted"):
        assert set(tier_refs(settings(), ref).values()) == {ref}


@pytest.mark.parametrize(
    ("fields", "said"),
    [
        ({"model": "qwen3"}, "ENDPOINT/ID"),
        ({"model": "a", "aliases": {"a": "b", "b": "a"}}, "a -> b -> a"),
        ({"endpoints": {"box": {"base_url": "http://127.0.0.1:1"}}}, "--model box/ID"),
        ({"endpoints": {"box": {"base_url": "localhost:8000"}}}, "endpoints.box.base_url"),
    ],
)
def test_mistakes_are_named(fields, said):
    with pytest.raises(UserError, match=said):
        starting_model(settings(**fields))


def test_a_built_in_name_at_another_address_does_not_get_its_key(monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", "sk-variable-0001")
    store_key("openai", "sk-stored-000001")
    assert endpoint_of(settings(endpoints={"openai": {"base_url": "http://127.0.0.1:1"}}), "openai/x").key() is None


def test_secret_variables():
    assert {"BOX_KEY", "ANTHROPIC_API_KEY", "OPENAI_API_KEY"} <= secret_variables(settings(endpoints=BOX))


@pytest.mark.parametrize("table", [{"increments": True}, {"gzip": False}, {"workspace_id": "wrkspc_1"}])
def test_a_table_that_only_tunes_an_endpoint_does_not_take_the_code_from_a_chosen_cloud(monkeypatch, table):
    monkeypatch.setenv("ANTHROPIC_API_KEY", "stray")
    monkeypatch.setenv("CLAUDE_CODE_USE_BEDROCK", "1")
    assert starting_model(settings(endpoints={"anthropic": table}))[0].startswith("bedrock/")
    assert starting_model(settings(endpoints={"anthropic": {}}))[0].startswith("anthropic/")


def test_turning_increments_off_does_not_choose_that_endpoint(monkeypatch):
    monkeypatch.setenv("ANTHROPIC_API_KEY", "mine")
    assert starting_model(settings(endpoints={"openai": {"increments": False}}))[0].startswith("anthropic/")
