"""What the source imports is declared, and does not just come along with another package."""

import importlib.metadata
import sys
import tomllib
from pathlib import Path

import grimp
from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

PROJECT = tomllib.loads((Path(__file__).parents[1] / "pyproject.toml").read_text())


def test_each_imported_package_is_declared():
    own = PROJECT["tool"]["hatch"]["build"]["targets"]["wheel"]["packages"]
    extras = [line for extra in PROJECT["project"]["optional-dependencies"].values() for line in extra]
    declared = {canonicalize_name(Requirement(line).name) for line in [*PROJECT["project"]["dependencies"], *extras]}
    graph = grimp.build_graph(*own, include_external_packages=True, cache_dir=None)
    imported = {module.partition(".")[0] for module in graph.modules} - {*own, *sys.stdlib_module_names}
    installed_as = importlib.metadata.packages_distributions()
    undeclared = [
        name for name in imported if declared.isdisjoint(map(canonicalize_name, installed_as.get(name, [name])))
    ]
    assert "textual" in imported
    assert not undeclared
