"""The names of files that hold secrets."""

import re

SECRET_NAME = re.compile(
    r"""(?!.*\.(?:example|sample|template|dist|defaults|pub)$)
    (?: \.env(?:\..+)? | .+\.env | \.envrc | \.dev\.vars
      | id_(?:rsa|dsa|ecdsa|ed25519)(?:[_-]\w+)? | .+\.(?:key|p12|pfx|ppk|jks|keystore|kdbx)
      | .*key.*(?<!pub)(?<!public)\.pem | (?!.*(?:cert|chain|bundle|roots|pub)|ca\b).+\.pem
      | [._]netrc | \.pgpass | \.pypirc | \.git-credentials | \.?credentials\.(?:json|toml)
      | secrets\.(?:json|toml|ya?ml) | service[-_]account.*\.json | .+\.tfstate(?:\.backup)?
    )""",
    re.VERBOSE | re.IGNORECASE,
)
