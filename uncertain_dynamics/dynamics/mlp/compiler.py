"""numba decorators for the kernel, with a disk cache that follows every file of this package."""

import hashlib
import logging
from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeVar, cast

import numba
from numba.extending import register_jitable

Function = TypeVar("Function", bound=Callable[..., Any])

# numba's stubs leave out options used here.
_njit: Any = numba.njit
_register_jitable: Any = register_jitable


def _source_digest() -> str:
    sources = sorted(Path(__file__).parent.glob("*.py"))
    return hashlib.sha256(b"".join(path.read_bytes() for path in sources)).hexdigest()[:16]


def inlined(function: Function) -> Function:
    """Compile `function` into its compiled callers. It cannot be called from Python."""
    return cast(Function, _register_jitable(forceinline=True, error_model="numpy")(function))


def entry_point(function: Function) -> Function:
    """Compile `function` on its first call, release the GIL in it, and cache it on disk.

    numba uses the first writable of `NUMBA_CACHE_DIR`, `__pycache__` and the user's cache folder.
    """
    # numba notices edits only in the function's own file, but names cache files after the function.
    function.__qualname__ += f"_{_source_digest()}"
    try:
        return cast(Function, _njit(function, nogil=True, error_model="numpy", cache=True))
    except RuntimeError:
        logging.getLogger(__name__).warning(
            "No writable cache folder, so %s compiles at every start. Set NUMBA_CACHE_DIR to one.",
            function.__name__,
        )
        return cast(Function, _njit(function, nogil=True, error_model="numpy"))
