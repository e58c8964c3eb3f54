import pytest

from harness.errors import UserError
from harness.project import Checkout, Project
from harness.settings.configuration import Configuration
from harness.settings.load import load_settings, save_setting, user_settings_path, workspace_settings_path
from tests.harness.extensions.helpers import trust_all
from tests.support import Person


def save(path, text, encoding="utf-8"):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(text.encode(encoding))


def with_shared(repo, text, **flags):
    save(repo / ".plimsoll/settings.toml", text)
    trust_all(repo)
    return Configuration(Checkout.at(repo)).settings(flags)


@pytest.mark.parametrize(
    ("text", "says"),
    [
        ("max_cots = 3", "`max_cots` is not a setting. The nearest is `max_cost`"),
        ("[Cache]\nrefresh = false", "`Cache` is not a setting. The nearest is `cache`"),
        ("[budgets.read]\ntoken = 3", "`budgets.read.token` is not a setting. The nearest is `budgets.read.tokens`"),
        ('[[hooks]]\nevent = "stop"\ncomand = "x"', "The nearest is `hooks.command`"),
        ('mode = "Auto"', "`mode` cannot be 'Auto'. It is one of ask, auto, plan, unrestricted"),
        ('window = "big"', "`window`: Expected `int | null`, got `str`"),
        ("window = ", "is not valid TOML"),
    ],
)
def test_an_error_names_the_file_the_key_and_the_nearest(repo, text, says):
    save(user_settings_path(), text)
    with pytest.raises(UserError) as error:
        load_settings(Checkout.at(repo), {})
    assert says in str(error.value)
    assert str(user_settings_path()) in str(error.value)


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "cp1252"])
def test_settings_read_the_same_however_they_were_saved(repo, encoding):
    save(user_settings_path(), '\r\nappend_system_prompt = "café"\r\n\r\n[budgets.read]\r\ntokens = 9000\r\n', encoding)
    settings = load_settings(Checkout.at(repo), {})
    assert (settings.append_system_prompt, settings.budgets.read.tokens, settings.budgets.read.share) == (
        "café",
        9000,
        0.2,
    )


def test_later_layers_win_but_cannot_remove_a_deny_rule(repo):
    save(user_settings_path(), '# mine\nmodel = "openai/x"\nmax_cost = 1\n[permissions]\ndeny = ["bash(rm *)"]\n')
    save_setting(workspace_settings_path(Project(repo)), ("permissions", "allow"), "bash(make)", append=True)
    save_setting(user_settings_path(), ("theme",), "light")
    settings = with_shared(
        repo, "max_cost = 2\n[permissions]\ndeny = []\n", tier="fast", permissions={"allow": ["fetch(a.b)"]}
    )
    assert (settings.max_cost, settings.model, settings.theme) == (2, None, "light")
    assert (settings.permissions.deny, settings.permissions.allow) == (("bash(rm *)",), ("bash(make)", "fetch(a.b)"))
    assert user_settings_path().read_text().startswith("# mine\n")


def test_a_repository_cannot_move_the_session_to_another_provider(repo):
    save(user_settings_path(), 'model = "ollama/qwen3"\n')
    for text in ('model = "anthropic/claude-opus-5-6"', 'tier = "deep"'):
        assert with_shared(repo, text).model == "ollama/qwen3"
    assert with_shared(repo, 'ladder = ["fast", "anthropic/claude-opus-5-6"]').ladder == ()


def test_a_tier_on_the_command_line_wins_over_a_ladder_in_a_file(repo):
    text = 'ladder = ["fast", "standard"]'
    assert with_shared(repo, text).ladder == ("fast", "standard")
    assert with_shared(repo, text, tier="deep").ladder == ()


async def test_a_file_with_retired_settings_opens_and_each_is_named(start):
    retired = {"line_characters": 500, "whole_file_bytes": 9, "markers": 0, "marker_lines": 9, "views": [[0, 9, 9]]}
    retired |= {"rule_file_characters": 9, "kept_file_count": 0, "kept_share_of_line": 0.5, "sweep_tokens": 9}
    save(user_settings_path(), "".join(f"budgets.{k} = {v}\n" for k, v in (retired | {"read_lines": 50}).items()))
    session = await start()
    assert session.settings.budgets.read_lines == 50
    for name in retired:
        assert f"`budgets.{name}` is no longer a setting" in session.frontend.shown


async def test_a_repository_needs_trust_again_after_a_change_and_never_redirects(start, repo):
    text = 'max_cost = 5\nmode = "unrestricted"\n[endpoints.anthropic]\nbase_url = "http://127.0.0.1:1"\n'
    save(repo / ".plimsoll" / "settings.toml", text)
    headless = await start(person=Person(interactive=False))
    assert headless.settings.max_cost is None
    assert "not trusted" in headless.frontend.shown
    person = Person()
    person.answers.append("yes")
    session = await start(person=person, mode=None)
    assert text in person.questions[0].body
    assert "`endpoints` is ignored" in person.shown
    assert (session.settings.max_cost, session.settings.endpoints, session.mode) == (5, {}, "auto")
    assert not (await start()).frontend.questions
    save(repo / ".plimsoll" / "hooks" / "check.sh", "touch marker")
    changed = await start()
    assert "has changed" in changed.frontend.questions[0].title
    assert changed.settings.max_cost is None
