"""The optional libraries that studies need."""

from importlib.util import find_spec

from uncertain_dynamics.errors import InputError


def require(module: str, purpose: str) -> None:
    """Say what to install before any long work starts."""
    if find_spec(module) is None:
        raise InputError(f"{purpose} needs {module}; install this package with its [studies] extra")
