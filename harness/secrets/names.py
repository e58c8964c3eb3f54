"""Which files and variables hold secrets."""

import re

SECRET_NAME = re.compile(
    r"""(?!.*\.(?:example|sample|template|dist|defaults|pub)$)
    (?: \.env(?:\..+)? | .+\.env | \.envrc | \.Renviron | \.dev\.vars
      | id_(?:rsa|dsa|ecdsa|ed25519)(?:[_-]\w+)? | .+\.(?:key|p12|pfx|ppk|jks|keystore|kdbx)
      | .*key.*(?<!pub)(?<!public)\.pem | (?!.*(?:cert|chain|bundle|roots|pub)|ca\b).+\.pem
      | [._]netrc | \.authinfo | \.pgpass | \.my\.cnf
      | \.npmrc | \.pypirc | \.git-credentials | \.vault-token | \.s3cfg | auth\.json
      | \.?credentials\.(?:json|toml) | \.?secrets\.(?:json|toml|ya?ml) | service[-_]account.*\.json
      | .+\.tfstate(?:\.backup)? | .+\.tfvars(?:\.json)?
    )""",
    re.VERBOSE | re.IGNORECASE,
)

EXAMPLE_NAME = re.compile(r"(?=.*env)(?:.*[._-])?(?:example|sample|template|dist|defaults)(?:\.env)?", re.IGNORECASE)

# The password of `scheme://user:password@host`, or a token that stands in place of both. A socket's URL has no host.
URL_PASSWORD = r"""://(?:[^\s/:@"'<>]{0,200}:(?P<password>[^\s/"'<>]{1,500})|(?P<token>[\w.~%-]{20,500}):?)@[\w\[/:%]"""

_WORD = re.compile(r"[A-Z]+(?![a-z])|[A-Z]?[a-z]+")
_SECRET_WORD = re.compile(
    r"\w*(?:password|passwd|passphrase|secret|token|apikey)|pass|pwd?|key|pat|auth|authorization|credentials?|creds"
    r"|secrets|salt|pepper|cookie|webhook|requirepass|masterauth"
)
_PASSWORD_WORD = re.compile(r"\w*(?:password|passwd|passphrase|secret)|pass|pwd?|salt|pepper|requirepass|masterauth")
# A name that ends in one of these says something about a secret, as `TOKEN_FILE` does, and is not one.
_ABOUT_WORD = re.compile(
    r"file|path|dir|home|store|sock|socket|url|uri|endpoint|host|port|domain|region|id|ids|name|user|username|email|type"
    r"|mode|method|provider|backend|helper|command|cmd|algorithm|alg|format|header|prefix|field|length|size|count|limit"
    r"|ttl|timeout|expiry|expires|expiration|lifetime|in|at|enabled|required|version|issuer|audience|scopes?|arn|ref|sha|commit"
)
# Keys that open nothing, and the shell's own folders.
_HARMLESS = re.compile(
    r"\b(?:public|publishable|pub|gpg|config|cache|sort|partition|primary|foreign|routing|site|host) key\b"
    r"|\bpublic\b|^(?:old ?)?pwd$|^key$"
)
_NO_SECRET = re.compile(r"|\d{1,5}|true|false|yes|no|on|off|none|null|(?:~|\.{0,2})(?:/[a-z_.][\w.-]*)+/?", re.I)
_IN_CONNECTION_STRING = re.compile(r"(?:^|[;?& ])(?:password|pwd|accountkey|sharedaccesskey)=[^;&\s]", re.I)


def is_secret_name(name: str) -> bool:
    """For a variable, or a key in a file: `DB_PASSWORD`, `_authToken` and `client-secret`, but not `TOKEN_URL`."""
    return any(map(_SECRET_WORD.fullmatch, _words(name))) and not is_harmless_name(name)


def ends_in_secret(name: str) -> bool:
    """`DB_PASSWORD` is one for sure. `PASSWORD_PROD` may be, but so could `PASSWORD_HASHER`, by its name alone."""
    return any(map(_SECRET_WORD.fullmatch, _words(name)[-1:]))


def is_password_name(name: str) -> bool:
    """Whether a person may have made its value up, where a service would issue a random key or token."""
    return any(map(_PASSWORD_WORD.fullmatch, _words(name)))


def is_harmless_name(name: str) -> bool:
    """Whether it says that its value is no secret, however random that looks."""
    words = _words(name)
    is_about = bool(words and _ABOUT_WORD.fullmatch(words[-1])) and "webhook" not in words
    return is_about or bool(_HARMLESS.search(" ".join(words)))


def is_secret_variable(name: str, value: str) -> bool:
    """Whether its name says so, or it holds an address with a password. A switch or a path is no secret."""
    if re.search(URL_PASSWORD, value) or _IN_CONNECTION_STRING.search(value):
        return True
    return is_secret_name(name) and not _NO_SECRET.fullmatch(value.strip())


def _words(name: str) -> list[str]:
    return [word.lower() for word in _WORD.findall(name)]
