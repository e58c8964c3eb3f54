import keyring
import pytest

from harness.errors import UserError
from harness.requests import keys
from harness.settings.schema import EndpointSettings, Settings


def test_without_a_keyring_the_key_goes_to_a_private_file():
    assert keys.store_key("anthropic", " sk-stored-000001\r\n") == str(keys.key_file())
    keys.store_key("openai", "sk-stored-000002")
    assert keys.key_file().stat().st_mode & 0o777 == 0o600
    assert keys.lookup("anthropic", ()) == "sk-stored-000001"
    assert keys.lookup("openrouter", ()) is None


def test_a_keyring_takes_the_key_out_of_the_file(monkeypatch):
    keys.store_key("anthropic", "sk-stored-000001")
    ring = {}
    monkeypatch.setattr(keyring, "set_password", lambda _, name, key: ring.update({name: key}))
    monkeypatch.setattr(keyring, "get_password", lambda _, name: ring.get(name))
    assert keys.store_key("anthropic", "sk-stored-000003") == "the OS keyring"
    assert "sk-" not in keys.key_file().read_text()
    assert keys.lookup("anthropic", ()) == "sk-stored-000003"
    ring.clear()
    with pytest.raises(UserError, match="Unlock"):
        keys.lookup("anthropic", ())


def test_the_environment_wins_and_all_are_known_for_masking(monkeypatch):
    keys.store_key("own", "sk-stored-000004")
    monkeypatch.setenv("OWN_KEY", "sk-variable-0001")
    monkeypatch.setenv("OPENAI_API_KEY", "none")
    assert keys.lookup("own", ["OWN_KEY"]) == "sk-variable-0001"
    known = keys.known_keys(Settings(endpoints={"own": EndpointSettings(base_url="http://x", api_key_env="OWN_KEY")}))
    assert {"sk-stored-000004", "sk-variable-0001"} <= set(known)
    assert "none" not in known


def test_bad_input_loses_nothing():
    keys.store_key("anthropic", "sk-stored-000001")
    with pytest.raises(UserError, match="not a key"):
        keys.store_key("anthropic", "two words")
    keys.key_file().write_text(damaged := keys.key_file().read_text()[:-1])
    with pytest.raises(UserError, match="Cannot read"):
        keys.store_key("openai", "sk-stored-000002")
    assert keys.key_file().read_text() == damaged
