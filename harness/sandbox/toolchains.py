"""What the sandbox shows of the user's own folders: programs, what they load, and their settings."""

import os
import sys
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from harness.paths import real, within

# Under the home folder. Version managers run programs that are on no PATH.
_INSTALLED = """
    .rustup .pyenv .rbenv .nodenv .goenv .nvm .volta .fnm .asdf .sdkman .bun .deno .dotnet .ghcup .opam .rvm .gem
    .nix-profile .conda/envs .virtualenvs .local/lib .local/pipx .local/share/uv/python .local/share/uv/tools
    .local/share/pipx .local/share/mise .local/share/fnm .local/share/pnpm .local/share/gem .local/share/virtualenvs
    .local/share/pypoetry .local/share/fonts .local/state/fnm_multishells .config/nvm .config/mise .config/fnm
    .config/ruff .config/fontconfig .config/go .config/git/ignore .config/git/attributes .config/git/config .gitconfig
    .tool-versions .python-version .nvmrc .gdbinit .config/gdb .lldbinit .proverc .perltidyrc .perlcriticrc
    .mix .luarocks .nimble .choosenim
""".split()  # noqa: SIM905
_INSTALLED += ["Library/pnpm", "Library/Python", "Library/Java", "Library/Fonts", ".CFUserTextEncoding"]
_INSTALLED += [f"Library/Application Support/{name}" for name in ("go/env", "pypoetry/venv", "pipx", "fnm")]
# R's packages, in a folder for each version. The rest of ~/R often holds the user's projects.
_INSTALLED_BY_PATTERN = ("R/*-library/*", "Library/R/*/*/library")
# Under the home folder too. These name the user's registries, and may also hold the passwords for them.
_SETTINGS = """
    .npmrc .yarnrc .yarnrc.yml .bunfig.toml .config/pnpm/rc .config/pnpm/config.yaml .config/pdm/config.toml
    .config/pip/pip.conf .pip/pip.conf .config/uv/uv.toml
    .config/pypoetry/config.toml .condarc .gemrc .bundle/config .cargo/config.toml .gradle/gradle.properties
    .m2/settings.xml .config/composer/config.json .config/composer/auth.json .composer/config.json .composer/auth.json
    .Rprofile .Renviron .R/Makevars
""".split()  # noqa: SIM905
_SETTINGS += [
    f"Library/Application Support/{name}" for name in ("pip/pip.conf", "pypoetry/config.toml", "pdm/config.toml")
]
_SETTINGS += [f"Library/Preferences/pnpm/{name}" for name in ("rc", "config.yaml")]
PROJECT_SETTINGS = (".npmrc", ".yarnrc.yml", "bunfig.toml", ".mvn/settings.xml")  # the same, in a project
_VARIABLES = """
    JAVA_HOME GOROOT RUSTUP_HOME PYENV_ROOT NVM_DIR VOLTA_HOME PNPM_HOME VIRTUAL_ENV CONDA_PREFIX ANDROID_HOME GEM_HOME
    DOTNET_ROOT UV_PYTHON_INSTALL_DIR UV_PROJECT_ENVIRONMENT PYTHONPATH NODE_PATH LD_LIBRARY_PATH PKG_CONFIG_PATH
    SSL_CERT_FILE SSL_CERT_DIR REQUESTS_CA_BUNDLE CURL_CA_BUNDLE NODE_EXTRA_CA_CERTS GIT_SSL_CAINFO PIP_CERT
    CARGO_HTTP_CAINFO npm_config_cafile GIT_CONFIG_GLOBAL R_LIBS R_LIBS_USER MIX_HOME ERL_LIBS
""".split()  # noqa: SIM905
_SIGNS_OF_A_PREFIX = ("lib", "lib64", "libexec", "pyvenv.cfg")
_DISTRIBUTION = ("/usr/bin", "/usr/sbin", "/bin", "/sbin")  # their links stay among the system's folders


def toolchains(home: Path, root: Path) -> tuple[Path, ...]:
    """As they are named, which may be through links."""
    found = [Path(sys.base_prefix), _installation(real(sys.executable).parent, home)]
    found += [home / name for name in _INSTALLED]
    found += [path for pattern in _INSTALLED_BY_PATTERN for path in sorted(home.glob(pattern))]
    found += [Path(each) for name in _VARIABLES for each in os.environ.get(name, "").split(os.pathsep)]
    for folder in [*map(Path, os.get_exec_path()), root / ".venv/bin", root / "venv/bin"]:
        if folder.is_absolute() and str(folder) not in _DISTRIBUTION:
            found += _behind(folder, home, root)
    usable = (path for path in dict.fromkeys(found) if path.is_absolute() and os.path.exists(path))
    return tuple(path for path in usable if not within(home, real(path)) and not within(path, root))


def tool_settings(home: Path) -> list[Path]:
    named = [os.environ.get(name, "") for name in ("PIP_CONFIG_FILE", "UV_CONFIG_FILE", "NPM_CONFIG_USERCONFIG")]
    return [home / name for name in (*_SETTINGS, *named) if os.path.isfile(home / name)]


def _behind(folder: Path, home: Path, root: Path) -> Iterator[Path]:
    if within(folder, root):  # a command could have made these links, so they lead to a Python or nowhere
        prefix = real(folder / "python").parent.parent
        yield from [Path(os.readlink(folder / "python")), prefix] if _is_python(folder / "python", prefix) else ()
        return
    yield _installation(folder, home)
    with suppress(OSError), os.scandir(folder) as entries:
        for link in [entry.path for entry in entries if entry.is_symlink()]:
            target = real(link)
            prefix = _installation(target.parent, home)
            yield Path(os.path.normpath(folder / os.readlink(link)))
            yield target if prefix == target.parent else prefix


def _is_python(link: Path, prefix: Path) -> bool:
    return link.is_symlink() and real(link).name.startswith("python") and any(prefix.glob("lib/python3*/os.py"))


def _installation(programs: Path, home: Path) -> Path:
    if "node_modules" in programs.parts:  # a package loads those beside it
        return Path(*programs.parts[: programs.parts.index("node_modules") + 1])
    prefix = programs.parent
    is_prefix = any(os.path.exists(prefix / name) for name in _SIGNS_OF_A_PREFIX)
    return prefix if is_prefix and prefix != home / ".local" and not within(home, prefix) else programs
