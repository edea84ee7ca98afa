"""The optional libraries, and the package's extras that bring them."""

from importlib.util import find_spec

from uncertain_dynamics.core.errors import InputError


def require(module: str, purpose: str, extra: str) -> None:
    """Say what to install before any long work starts."""
    if find_spec(module) is None:
        raise InputError(f"{purpose} needs {module}; pip install 'uncertain_dynamics[{extra}]'")
