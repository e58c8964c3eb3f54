"""What a path is to the user: their workspace, a secret, something that controls programs, or elsewhere."""

from pathlib import Path

from msgspec import Struct

from harness.paths import PROJECT_FOLDER, falls_under, within
from harness.secrets.names import SECRET_NAME
from harness.settings.trust import PROJECT_MCP
from tools.letter_case import caseless

# Writing to these makes some program run code later, outside any sandbox.
TOP_CONTROLS = (PROJECT_FOLDER, PROJECT_MCP, ".claude")  # read from the top of a workspace, so none may be created
HOOK_FOLDERS = (".githooks", ".husky")
CONTROL_NAMES = frozenset({".git", *HOOK_FOLDERS, *TOP_CONTROLS})

# Under the home folder. All of .config is here, since most programs that log in keep their token in it.
KEY_STORES = """
    .ssh .gnupg .aws .azure .kube .docker .oci .config .password-store .pki .vault-token .terraform.d .netrc .pgpass
    .my.cnf .npmrc .yarnrc.yml .pypirc .git-credentials .s3cfg .boto .env .Xauthority .mozilla .thunderbird .var snap
    .claude .claude.json .codex .gemini .pi .bash_history .zsh_history .python_history .psql_history .mysql_history
    .cargo/credentials .cargo/credentials.toml .gem/credentials .m2/settings.xml .gradle/gradle.properties
    .composer/auth.json .config/git/credentials .cache/huggingface/token .cache/huggingface/stored_tokens
    .local/share/keyrings .local/share/kwalletd .local/share/fish .local/share/opencode .local/share/uv/credentials
    .authinfo .Renviron .erlang.cookie .hex/hex.config .luarocks/upload_config.lua .nimble/github_api_token
    Library/Keychains Library/Cookies Library/Safari Library/Mail Library/Messages
""".split()  # noqa: SIM905
KEY_STORES += [f"Library/Application Support/{name}" for name in ("Google", "Firefox", "BraveSoftware", "1Password")]
TOOL_SETTINGS = tuple(f".config/{name}" for name in ("git", "go", "nvm", "mise", "fnm", "ruff", "yarn", "fontconfig"))
SYSTEM_KEY_STORES = ("/etc/shadow", "/etc/gshadow", "/etc/ssh", "/etc/ssl/private")

_INSTALLED = ("/usr", "/bin", "/sbin", "/lib", "/lib64", "/opt", "/nix", "/etc/os-release")
_SYSTEM = ("/etc", "/proc", "/sys", "/dev")  # the sandbox has its own view of these


class Places(Struct, frozen=True):
    """Every path here, and every path that is asked about, has its links resolved."""

    root: Path
    home: Path
    added: tuple[Path, ...] = ()
    own: tuple[Path, ...] = ()  # Plimsoll's settings and data
    controls: tuple[Path, ...] = ()  # what control names link to, and git's folders under other names
    skills: tuple[Path, ...] = ()  # the user's own, which lie among keys and settings but are there to be read
    environments: tuple[Path, ...] = ()  # the virtual environments on PATH
    toolchains: tuple[Path, ...] = ()  # what the sandbox shows of the user's programs; these may hold links
    caches: tuple[Path, ...] = ()  # of build tools, which the sandbox has its own view of

    @property
    def folders(self) -> tuple[Path, ...]:
        return (self.root, *self.added)

    def in_workspace(self, path: Path) -> bool:
        return within(path, *self.folders)

    def is_secret(self, path: Path) -> bool:
        if SECRET_NAME.fullmatch(path.name):
            return True
        stores = [f"{self.home}/{name}" for name in KEY_STORES] if within(path, self.home) else []
        if within(path, *(f"{self.home}/{name}" for name in TOOL_SETTINGS)) and path.name != "credentials":
            return False
        # Someone who starts Plimsoll in ~/.config/nvim means to work there.
        opened = [folder for folder in (*self.folders, *self.skills) if within(path, folder)]
        stores += (*SYSTEM_KEY_STORES, *map(str, self.own))
        return falls_under(path, *stores) and any(
            falls_under(path, store) and not any(falls_under(folder, store) for folder in opened) for store in stores
        )

    def is_control(self, path: Path) -> bool:
        folder = next((folder for folder in self.folders if within(path, folder)), Path("/"))
        names = path.parts[len(folder.parts) :]
        return (
            any(caseless(name) in CONTROL_NAMES for name in names)  # on any disk, since a clone may be on a Mac
            or falls_under(path, self.home / ".gitconfig", self.home / ".config/git", *self.own, *self.controls)
            or (within(path, *self.skills) and not self.in_workspace(path))
        )

    def is_system(self, path: Path, *, sandboxed: bool) -> bool:
        system = within(path, *_INSTALLED, *(_SYSTEM if sandboxed else ())) and not within(path, self.home)
        return system or within(path, *self.environments, *((*self.toolchains, *self.caches) if sandboxed else ()))

    def name(self, path: Path) -> str:
        if within(path, self.root) and path != self.root:
            return str(path.relative_to(self.root))
        return str("~" / path.relative_to(self.home) if within(path, self.home) else path)
