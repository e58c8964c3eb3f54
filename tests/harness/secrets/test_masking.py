"""No secret reaches the provider, the screen or the session's folder, and no mask reaches a file."""

import base64
import json
import random
import re
import shlex
import string
import subprocess
import threading
from pathlib import Path
from urllib.parse import quote, quote_plus

import pytest

from agent.events import CallOutput
from harness.sandbox.guarded_files import GuardedFileScanner
from harness.secrets.known import KnownSecrets
from harness.secrets.masker import Masker
from harness.secrets.names import is_secret_variable
from tests.fake import REFS, Call
from tests.harness.importing.test_import import pi_log
from tests.support import plimsoll
from tools.masks import MASK
from tools.spool import IN_MEMORY_BYTES, Spool


def noise(length, seed=0):
    """Made here, so that this file holds nothing that a scanner would take for a key."""
    return "".join(random.Random(seed).choices(string.ascii_letters + string.digits * 2, k=length))


VALUE, OLD = noise(14, 1), noise(14, 2)
KEY_LINES = [noise(64, seed) for seed in range(3, 9)] + [noise(10) + "=="]
KEY = "\n".join(["-----BEGIN RSA PRIVATE KEY-----", *KEY_LINES, "-----END RSA PRIVATE KEY-----"])


@pytest.fixture
def masker(repo):
    return Masker(KnownSecrets(repo), tuple)


def git(repo, *arguments):
    subprocess.run(["git", "-c", "user.name=A", "-c", "user.email=a@b.c", *arguments], cwd=repo, check=True)


def everything_seen(session, fake):
    """But for undo's copies of the user's files, which have to be exact."""
    paths = set(session.folder.rglob("*")) - set(session.folder.glob("undo/**/*"))
    files = [path.read_text(errors="replace") for path in paths if path.is_file()]
    live = "".join(event.text for event in session.frontend.seen(CallOutput))
    return "\n".join([*(str(step.body) for step in fake.steps), live, session.frontend.shown, *files])


@pytest.mark.parametrize(
    ("name", "text"),
    [
        (".env", "export DB_PASSWORD='{}' # live\r\n"),
        (".env.local", "\ufeffODDLY_NAMED={}\n"),
        (".env", "DATABASE_URL=postgres://app:{}@db/app\n"),
        (".env", "DB=Server=db;Password={};Pooling=true\n"),
        (".npmrc", "//localhost:4873/:_authToken={}\n"),
        ("terraform.tfvars", 'db_password = "{}"\n'),
        ("secrets.yaml", "db:\n  password: {}\n"),
        ("credentials.json", '{{"a": 1, "client_secret": "{}"}}'),
        (".mcp.json", '{{"mcpServers": {{"a": {{"command": "a", "env": {{"API_KEY": "{}"}}}}}}}}'),
        (".claude/settings.local.json", '{{"env": {{"SENTRY_TOKEN": "{}"}}}}'),
        ("master.key", "{}\n"),
        ("~/.netrc", "machine a login b password {}\n"),
        ("~/.pgpass", "db:5432:*:app:{}\n"),
        ("~/.bashrc", 'export WORK_TOKEN="{}"\n'),
        ("~/.aws/credentials", "[default]\naws_secret_access_key = {}\n"),
        ("~/.m2/settings.xml", "<server><password>{}</password></server>"),
    ],
)
def test_a_value_from_a_file_is_masked_wherever_it_shows(masker, repo, name, text):
    path = repo / Path(name).expanduser()
    path.parent.mkdir(exist_ok=True)
    path.write_text(text.format(VALUE))
    masked = masker.text(f"é connecting with {VALUE}...")
    assert masked.startswith("é connecting with [secret masked: ") and masked.endswith("]...")
    assert masker.text(masked) == masked


@pytest.mark.parametrize(
    "text",
    [
        KEY,
        KEY.replace("\n", "\\n"),
        "\n".join(f"{number}:+{line}" for number, line in enumerate(KEY.split("\n"))),
        KEY.rpartition("\n")[0].removesuffix(KEY_LINES[-1]),
        KEY.partition("\n")[2],
        f"token: ghp_{noise(36)}",
        f"> Authorization: Bearer {noise(36)}",
        f"origin https://{noise(36)}@example.com/a.git",
        f"redis://:{noise(12)}@cache",
        f"SMTP_PASSWORD={noise(12)}\n",
        f"diff --git a/x.tfvars b/x.tfvars\x1b[m\n\x1b[31m-odd = '{noise(12)}'\x1b[m\n",
    ],
)
def test_shapes_are_masked_and_lines_keep_their_numbers(masker, text):
    masked = masker.text(text)
    assert not any(part in masked for part in (*KEY_LINES, noise(10))) and masked.count("\n") == text.count("\n")


def test_ordinary_text_is_left_alone(masker, repo, monkeypatch):
    monkeypatch.setenv("TOKEN_FILE", "/run/secrets/token")
    monkeypatch.setenv("SMTP_PASSWORD", "swordfish")
    (repo / ".env").write_text(
        "DB_PASSWORD=postgres\nMODE=development\nJWT_SECRET=change-me\nMODEL=sonnet-4-5-20250929"
    )
    (repo / ".env.local").write_text("PG_USER=harbour_master\nPG_PASSWORD=harbour_master\nPASSWORD_HASHER=argon2id")
    text = f"""from harbour_master import argon2id
import postgres, swordfish  # development, change-me, sonnet-4-5-20250929, /run/secrets/token
password = os.environ["DB_PASSWORD"]
API_TOKEN=$(cat token)
connect(SECRET_KEY=settings.S3_KEY
url = f"postgres://user:{{password}}@host" or "https://user:pass@example.com" or "ssh://git@example.com:22/a@b"
if line == "-----BEGIN PRIVATE KEY-----": sk-learn-is-a-library-for-machine-learning
commit 3f786850e387550fdab836ed7e6dc881de23001b integrity sha512-{noise(86)}==
"""
    assert masker.text(text) is text
    assert masker.text("SMTP_PASSWORD=swordfish") == "SMTP_PASSWORD=[secret masked: SMTP_PASSWORD]"


@pytest.mark.parametrize("seed", range(5))
def test_output_is_masked_however_it_is_split(masker, repo, tmp_path, seed):
    (repo / ".env").write_text(f"A_TOKEN={VALUE}")
    chance, spool = random.Random(seed), Spool(lambda: tmp_path, 10**9, masker)
    parts = [VALUE, KEY, f"ghp_{noise(36)}", "plain words " * 40]
    text = "\n".join(chance.choices(parts, k=IN_MEMORY_BYTES // 80))
    while spool.size < len(text):
        spool.write(text[spool.size : spool.size + chance.randrange(1, 30_000)].encode())
    assert spool.finish().read_text() == masker.text(text)


@pytest.mark.parametrize("mode", ["auto", "unrestricted"])
async def test_every_route_is_masked(start, fake, repo, monkeypatch, mode):
    in_url, in_variable, deep = noise(12, 10), noise(12, 11), noise(12, 12)
    monkeypatch.setenv("JWT_SECRET", in_variable)
    git(repo, "init", "-q")
    git(repo, "remote", "add", "origin", f"https://me:{in_url}@example.com/a.git")
    (repo / "api/conf").mkdir(parents=True)
    (repo / "api/conf/.env").write_text(f"PASS={deep}\n")
    (repo / ".env").write_text(f"ODD={OLD}\n")
    git(repo, "add", ".env")
    git(repo, "commit", "-qm", "one")
    (repo / ".env").write_text(f"ODD={VALUE}\n")
    git(repo, "commit", "-qam", "two")
    (repo / "AGENTS.md").write_text(f"Log in with {in_url}.")
    (repo / "notes.txt").write_text(f"{VALUE} {in_variable}\n{'x' * 1993}{in_variable} end\n")
    (repo / "deep.txt").write_text(deep)
    slowly = "head -c 9 notes.txt; sleep 0.3; tail -c +10 notes.txt; sleep 0.3"
    commands = ["env", "git remote -v", "git show", "seq 90000; cat notes.txt deep.txt; seq 90000", slowly]
    fake.script(
        [Call("read", path="notes.txt"), Call("grep", pattern=".", path="deep.txt")],
        [Call("read", path="notes.txt", offset=2, column=2001), *(Call("bash", command=line) for line in commands)],
        Call("edit", path="notes.txt", edits=[{"old": " end", "new": " finish"}]),
    )
    session = await start(mode=mode)
    await session.run("Look at @notes.txt")
    seen = everything_seen(session, fake)
    for secret in (VALUE, OLD, in_url, in_variable, deep):
        assert secret[:7] not in seen and secret[-5:] not in seen
    assert not any(result.is_error for result in session.frontend.results)
    assert (repo / "notes.txt").read_text().endswith(f"{in_variable} finish\n")


def test_the_middle_of_a_known_key_is_masked_without_its_markers(masker, repo):
    (repo / "server.pem").write_text(KEY)
    (repo / ".env").write_text("ODD=4413Ry7NqhKfnBsk\nAPP=MyLittleShop2024\n")
    masked = masker.text("3:{1}\n+{2}\\n{3} 4413Ry7NqhKfnBsk MyLittleShop2024".format(*KEY_LINES))
    assert masked == "3:{0}\n+{0}\\n{0} [secret masked: ODD] MyLittleShop2024".format("[secret masked: private key]")


@pytest.mark.parametrize(
    ("command", "commits"), [("git grep odd HEAD~", 9), ("git log -p --word-diff", 9), ("git show HEAD~:a/x.tfvars", 1)]
)
async def test_old_versions_of_secret_files_are_masked(start, fake, repo, monkeypatch, command, commits):
    monkeypatch.setattr("harness.secrets.history.MOST_COMMITS", commits)
    git(repo, "init", "-q")
    (repo / "a").mkdir()
    for value in (OLD, "gone"):
        (repo / "a/x.tfvars").write_text(f'odd = "{value}"\n')
        git(repo, "add", ".")
        git(repo, "commit", "-qm", "change")
    fake.script(Call("bash", command=command))
    session = await start()
    await session.run("Look.")
    assert "[secret masked: odd]" in session.frontend.results[0].text and OLD not in everything_seen(session, fake)


async def test_an_excerpt_shows_no_part_of_a_secret(start, fake, repo):
    (repo / ".env").write_text(f"A_TOKEN={(long := noise(120))}\n")
    (repo / "app.js").write_text(f"const token = '{long}'\n{'-' * 400}{long}{' ' * 50}needle{' ' * 150}{long}--\n")
    edit = Call("edit", path="app.js", edits=[{"old": "const token = 'x'", "new": ""}])
    fake.script([edit, Call("grep", pattern="needle")])
    session = await start()
    await session.run("Go.")
    for result in session.frontend.results:
        assert "[secret masked" in result.text and long[:8] not in result.text and long[-8:] not in result.text


async def test_a_secret_file_that_a_command_names_is_learnt(start, fake, repo):
    (repo.parent / "other").mkdir()
    (repo.parent / "other/.env").write_text(f"odd: {VALUE}\n")
    fake.script(Call("bash", command="for f in ../*/.env; do cat $f; done"))
    session = await start(mode="unrestricted")
    await session.run("Look.")
    assert session.frontend.results[0].text == "odd: [secret masked: odd]"


async def test_no_tool_writes_a_mask(start, fake, repo):
    (repo / ".env").write_text(f"A_TOKEN={VALUE}\n")
    (repo / "app.py").write_text(text := f"token = '{VALUE}'\n")
    line = "token = '[secret masked: A_TOKEN]'"
    attempts = [
        Call("write", path="app.py", content=line),
        Call("edit", path="app.py", edits=[{"old": "token", "new": line}]),
        Call("bash", command=f'echo "{line}" > app.py'),
        Call("write", path="app.py", content="out:1"),
        Call("bash", command="cat > app.py", stdin="out:1"),
    ]
    fake.script([Call("read", path="app.py"), Call("bash", command="cat app.py; seq 20000")], *attempts)
    session = await start(mode="unrestricted")
    await session.run("Go.")
    assert [result.is_error for result in session.frontend.results[2:]] == [True] * len(attempts)
    assert (repo / "app.py").read_text() == text


async def test_a_key_that_the_user_types_can_be_used(start, fake, repo):
    token = f"ghp_{noise(36)}"
    fake.script(Call("write", path="ci.txt", content=token))
    await (await start()).run(f"Put {token} in ci.txt")
    assert token in fake.steps[0].text and (repo / "ci.txt").read_text() == token


@pytest.mark.parametrize(
    ("setting", "text"),
    [
        ("VITE_TOKEN_KEY=access_token", "def get_access_token(): return access_token  # VITE_TOKEN_KEY=access_token"),
        ("SESSION_COOKIE=harbourSession\nAUTH_KEY=X-Harbour-Auth", "harbourSession = headers['X-Harbour-Auth']"),
        ("STORAGE_KEY=my_app_user_session_state", "const my_app_user_session_state = 1"),
        (
            "# Postgres uses password authentication\nA=1 # login with password certificates",
            "authentication certificates",
        ),
        ("# Secret: used to sign the cookies\n# Token: optional", "Secret: used to sign the cookies. Token: optional"),
        ("AUTH_PROVIDERS=google,github\nAUTH_STRATEGY=jwt", "Set AUTH_PROVIDERS=google,github and AUTH_STRATEGY=jwt"),
        ("DB_PASSWORD=elasticsearch\nAPI_SECRET=local_development", "import elasticsearch, local_development"),
        ("DB_PASSWORD=harbour2024", "harbour2024_report, theharbour2024"),
        ("GOOGLE_CREDENTIALS=keys/service-account.json", "GOOGLE_CREDENTIALS=keys/service-account.json"),
        ("SLACK_WEBHOOK=http://localhost:3000/hooks/slack", "POST http://localhost:3000/hooks/slack"),
    ],
)
def test_words_and_identifiers_in_a_secret_file_are_not_masked(masker, repo, setting, text):
    (repo / ".env").write_text(setting)
    assert masker.text(text) == text


def test_what_was_copied_from_the_example_is_no_secret_unless_it_is_random(masker, repo):
    for name in (".env", ".env.example"):
        (repo / name).write_text(f"JWT_SECRET=generate-a-long-secure-string\nAPI_KEY={VALUE}\n")
    masked = masker.text((repo / ".env").read_text())
    assert masked == "JWT_SECRET=generate-a-long-secure-string\nAPI_KEY=[secret masked: API_KEY]\n"


@pytest.mark.parametrize("value", ["correct-horse-battery-staple", "Summer2024", "qwhdkslapzmxncvb", "p@ss w0rd!"])
def test_a_password_that_a_person_made_up_is_masked_anywhere(masker, repo, value):
    (repo / ".env").write_text(f"DB_PASSWORD='{value}'\n# OLD_PASSWORD={OLD}")
    assert masker.text(f"tried {value}, {OLD}") == "tried [secret masked: DB_PASSWORD], [secret masked: OLD_PASSWORD]"


@pytest.mark.parametrize("value", [noise(12), "s3cr3t-Pa55!", "SuperSecret123"])
@pytest.mark.parametrize(
    "line",
    [
        "    environment:\n      POSTGRES_PASSWORD: {}\n",
        "      - POSTGRES_PASSWORD={}  # local\r\n",
        "spring.datasource.password = {}\n",
        "Server=db;User Id=sa;Password={};Encrypt=true",
        'SECRET_KEY = "{}"',
        '"Env": ["PATH=/bin", "POSTGRES_PASSWORD={}", "LANG=C"]',
        '"SecretAccessKey": "{}",',
        '{{\\"client_secret\\":\\"{}\\"}}',
        "'password' => '{}',",
        "jdbc:postgresql://db/app?user=app&password={}&ssl=true",
        "mysql --password={} app",
    ],
)
def test_a_value_that_its_name_gives_away_is_masked_in_any_syntax(masker, line, value):
    assert MASK.sub("<>", masker.text(line.format(value))) == line.format("<>")


@pytest.mark.parametrize(
    "line",
    [
        "define('DB_PASSWORD', '{}');",
        "'password' => env('DB_PASSWORD', '{}'),",
        '<env name="DB_PASSWORD" value="{}"/>',
        "  - name: DB_PASSWORD\n    value: {}\n",
        "<password>{}</password>",
        "requirepass {}",
        "fastcgi_param DB_PASSWORD {};",
        '#define WIFI_PASSWORD "{}"',
        'char password[] = "{}";',
        "ALTER ROLE app WITH PASSWORD '{}';",
        "mysql --password {} app",
        "the password DB_PASSWORD={}",
    ],
)
def test_a_random_value_is_masked_where_no_sign_joins_it_to_its_name(masker, line):
    assert MASK.sub("<>", masker.text(line.format("wp7Kx92LmQz"))) == line.format("<>")


def test_a_basic_login_is_masked(masker):
    login = base64.b64encode(b"pat:Zz9Qk2Lm8xW4?").decode()
    assert (
        masker.text(f"> Authorization: Basic {login}").rstrip("=")
        == "> Authorization: Basic [secret masked: HTTP login]"
    )


def test_code_that_names_secrets_is_left_alone(masker):
    text = """password = new_password1; password: PasswordField2; secret = config.secrets.v2Value
token = base64UrlToken2; key: "created_at_2024"; self.password = sha256(raw2); "password": "Mot de passe"
POSTGRES_PASSWORD: ${DB_PASSWORD_2}; PASSWORD_MIN_LENGTH = 12345678; password=$1; LOCK_KEY = 0x636F676E6565
password = "newPassword2"; "key.svg": "/static/key.69ef1cd7ed8906a8b62c0bb9cb74c731.svg"; passed: 2475in3s
--- PASS: TestParseV2 (0.00s); DB_PASSWORD: ${DB_PASSWORD:-local-password}; JWT_SECRET=some-long-text-of-32-bytes
'password' => 'required|min:8', ["DB_PASSWORD", "S3_BUCKET"], the password sha256sum, #define MAX_KEY 0x7fffA0b1
a1b2c3d Reset password 9fceb02d0ae598e95dc970b74767f19372d61af8"""
    assert masker.text(text) == text


@pytest.mark.parametrize("others", [0, 300])
def test_a_known_value_is_masked_in_the_usual_encodings(masker, repo, others):
    value = f'{noise(9)}/+@ "{noise(9, 1)}'
    (repo / ".env").write_text(f"DB_PASSWORD='{value}'\n" + "".join(f"A_TOKEN={noise(12, n)}\n" for n in range(others)))
    for text in (quote(value, safe=""), quote_plus(value), quote(value), json.dumps(value)[1:-1]):
        for indent in range(4):
            assert masker.text(" " * indent + text).strip() == "[secret masked: DB_PASSWORD]"
    for before in range(70):
        for encode in (base64.b64encode, base64.urlsafe_b64encode, base64.encodebytes):
            text = encode(f"{'u' * before}:{value} and more".encode()).decode()
            masked = masker.text(text)
            assert len(text) - len(MASK.sub("", masked)) >= len(value) * 4 // 3 - 1
            assert masked.count("\n") == text.count("\n")


@pytest.mark.parametrize("others", [0, 300])
@pytest.mark.parametrize("odd", ["!$", "'&", "\\#", "/:="])
def test_a_known_value_is_masked_however_a_program_quotes_it(masker, repo, others, odd):
    value = f"{noise(6)}{odd[0]}{noise(4, 1)}{odd[1:]}{noise(4, 2)}"
    (repo / ".env").write_text(f"DB_PASSWORD={value}\n" + "".join(f"A_TOKEN={noise(12, n)}\n" for n in range(others)))
    shell = ["bash", "-c", 'X=$1; declare -p X; printf "%q\\n" "$1"; echo "${X@Q}"', "-", value]
    quoted = subprocess.check_output(shell, text=True).splitlines()
    quoted += [re.escape(value), re.escape(re.escape(value)), repr(value), shlex.quote(value), value.replace("'", "''")]
    for text in (*quoted, json.dumps(value).replace("&", "\\u0026"), json.dumps(value).replace("/", "\\/")):
        rest = MASK.sub("", masker.text(f"C:\\a\\b {text}\\ z"))
        assert re.sub("declare -- X=|[\"']", "", rest) == "C:\\a\\b \\ z", text


@pytest.mark.parametrize("issuer", ["", "acme_live_"])
def test_a_known_value_is_masked_where_a_program_cut_it_short(masker, repo, issuer):
    value = issuer + "Hq8wN3bd5Ys1KeT4uV7xA2Zp9LmC6rGf"
    (repo / ".env").write_text(f"API_TOKEN={value}\n")
    for text in (f"{value[:22]}...", f"{value[:-1]}...", f"...{value[-14:]}", f"{value[:-20]}...{value[-13:]}"):
        assert MASK.sub("", masker.text(f"got '{text}'")) == "got '...'"
    assert masker.text(f"Keys look like {issuer}...") == f"Keys look like {issuer}..."


@pytest.mark.parametrize("rest", ["@localhost/shop", "@/shop?host=/run/db", "@:5433/shop", "@%2Frun%2Fdb/shop"])
def test_a_urls_password_is_masked_and_no_more_whatever_its_host(masker, repo, rest):
    url = f"postgresql://app:Yp3nC7hJd52sLe{rest}"
    assert is_secret_variable("DATABASE_URL", url)
    assert MASK.sub("<>", masker.text(url)) == f"postgresql://app:<>{rest}"
    (repo / ".env").write_text(f"DATABASE_URL={url}\n")
    assert MASK.sub("<>", masker.text(f"{url} Yp3nC7hJd52sLe")) == f"postgresql://app:<>{rest} <>"


def test_a_key_in_a_lisp_form_is_masked(masker):
    text = '(setq smtp-auth-token "a8Fk29dLq0Zx7Mn3Bv5Rt1") (define-key map "C-x 4") (setq sort-key "a8Fk29dLq0Zx7Mn3")'
    assert MASK.sub("<>", masker.text(text)) == text.replace("a8Fk29dLq0Zx7Mn3Bv5Rt1", "<>")


async def test_an_edit_that_quotes_a_mask_matches_the_secret_and_keeps_it(start, fake, repo):
    mask = "[secret masked: password]"
    (repo / "db.yml").write_bytes(f"é:\r\n  password: {VALUE}\r\nb:\r\n  password: {OLD}\r\n".encode())

    def edit(old, new, everywhere=False):
        return Call("edit", path="db.yml", edits=[{"old": old, "new": new, "all": everywhere}])

    fake.script(
        edit(f"password: {mask}", f"password: '{mask}'"),
        edit(f"{mask}\nb:\n  password: {mask}", mask),
        edit(f"password: {mask}", f'password: "{mask}"', everywhere=True),
        edit(f'é:\n  password: "{mask}"', f'a:\n  user: app\n  password: "{mask}"'),
    )
    session = await start()
    await session.run("Go.")
    twice, which, *done = session.frontend.results
    assert "matches at lines 2, 4" in twice.text
    assert "different values" in which.text
    assert [result.is_error for result in done] == [False, False]
    wanted = f'a:\r\n  user: app\r\n  password: "{VALUE}"\r\nb:\r\n  password: "{OLD}"\r\n'
    assert (repo / "db.yml").read_bytes() == wanted.encode()
    assert VALUE not in everything_seen(session, fake).replace(wanted, "")


async def test_nothing_is_sent_until_the_search_for_secret_files_has_ended(start, fake, repo, monkeypatch):
    (repo / "backend").mkdir()
    (repo / "backend/.env").write_text(f"PASS={VALUE}\n")
    (repo / "AGENTS.md").write_text(f"Log in with {VALUE}.")
    (repo / "log.txt").write_text(f"refused: {VALUE}")
    sent, update = threading.Event(), GuardedFileScanner.update

    def update_as_late_as_may_be(scanner, thorough=True):
        sent.wait(0.3)
        return update(scanner, thorough)

    monkeypatch.setattr(GuardedFileScanner, "update", update_as_late_as_may_be)
    fake.script(lambda request: sent.set() or "Seen.")
    await (await start()).run("Look at @log.txt")
    assert fake.steps[0].text.count("[secret masked: PASS]") == 2


def test_piped_input_and_an_import_are_masked_with_values_from_the_whole_repository(fake, repo):
    (repo / "backend").mkdir()
    (repo / "backend/.env").write_text(f"PASS={VALUE}\n")
    plimsoll("-p", "Why?", "--model", REFS["messages"], cwd=repo, input=f"refused: {VALUE}")
    assert "refused: [secret masked: PASS]" in fake.steps[-1].text
    log = pi_log(repo.parent / "pi.jsonl", 1, lambda turn: f"connected with {VALUE}")
    plimsoll("import", str(log), cwd=repo)
    plimsoll("-p", "On.", "--continue", "--model", REFS["messages"], cwd=repo)
    assert "connected with [secret masked: PASS]" in fake.steps[-1].text


@pytest.mark.parametrize("seed", range(5))
def test_a_key_with_spaces_and_a_login_in_sql_are_masked(masker, seed):
    keyboard = string.ascii_letters + string.digits + "!@#%^&*()-_ []~`+=,.;:/?|"
    key = "".join(random.Random(seed).choices(keyboard, k=64))
    text = "define( 'AUTH_KEY', '{}' );\nCREATE USER app IDENTIFIED BY '{}';\n['password' => 'utf8mb4_bin']"
    assert MASK.sub("<>", masker.text(text.format(key, VALUE))) == text.format("<>", "<>")


def test_a_password_among_the_arguments_that_open_a_database_is_masked(masker):
    text = """new PDO('mysql:host=db;dbname=shop', $user, '{0}'); mysqli_connect("db", "app", "{0}", "shop2024");
        DriverManager.getConnection(url,\n "app", "{0}"); DBI->connect($dsn, 'app', '{0}');
        new PDO($dsn, 'username', 'my_password'); new PDO($dsn, $user, $pass2024x);
        getConnection(a, b, "utf8mb4_bin")"""
    assert MASK.sub("<>", masker.text(text.format(VALUE))) == text.format("<>")
