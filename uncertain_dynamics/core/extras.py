"""The libraries that the package declares, and whether those installed will do."""

import sys
from collections.abc import Iterator
from importlib import metadata
from importlib.util import find_spec

from packaging.requirements import Requirement

from uncertain_dynamics.core.errors import InputError
from uncertain_dynamics.core.paths import share_directory

if sys.version_info >= (3, 11):
    import tomllib
else:
    import tomli as tomllib


def require(module: str, purpose: str, extra: str) -> None:
    """Say what to install before any long work starts."""
    if find_spec(module) is None:
        raise InputError(f"{purpose} needs {module}; pip install 'uncertain_dynamics[{extra}]'")
    for requirement, version in unmet(extra):
        if requirement.name == module and version:
            raise InputError(f"{purpose} needs a newer {module}; pip install '{requirement}'")


def unmet(extra: str | None = None) -> Iterator[tuple[Requirement, str | None]]:
    """Yield each unmet requirement of the library or of an extra, and the version installed."""
    # A colcon install has no package metadata, so every install ships this file.
    project = tomllib.loads((share_directory() / "pyproject.toml").read_text("utf-8"))["project"]
    lines = project["optional-dependencies"][extra] if extra else project["dependencies"]
    for requirement in map(Requirement, lines):
        if requirement.marker and not requirement.marker.evaluate():
            continue
        try:
            version = metadata.version(requirement.name)
        except metadata.PackageNotFoundError:
            yield requirement, None
        else:
            if not requirement.specifier.contains(version, prereleases=True):
                yield requirement, version
