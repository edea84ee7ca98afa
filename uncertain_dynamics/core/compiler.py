"""numba decorators, with a disk cache that follows a folder's sources and survives damage."""

# numba's stubs leave out its cache and the options used here.
# mypy: disable-error-code="misc"

import hashlib
import inspect
import logging
import pickle
from collections.abc import Callable
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Any, TypeVar, cast

import numba
from numba.core.caching import CompileResultCacheImpl, FunctionCache
from numba.core.serialize import dumps
from numba.extending import register_jitable

Function = TypeVar("Function", bound=Callable[..., Any])

_njit: Any = numba.njit
_register_jitable: Any = register_jitable
_log = logging.getLogger(__name__)


def inlined(function: Function) -> Function:
    """Compile `function` into its compiled callers."""
    return cast(Function, _register_jitable(forceinline=True, error_model="numpy")(function))


def reordered(function: Function) -> Function:
    """Like `inlined`, but sums may be reordered and products fused, so that they vectorise."""
    options = {"forceinline": True, "error_model": "numpy", "fastmath": {"contract", "reassoc"}}
    return cast(Function, _register_jitable(**options)(function))


def entry_point(function: Function) -> Function:
    """Compile `function` on its first call, release the GIL in it, and cache it on disk.

    An edit to any file in the function's own folder invalidates the cache. numba uses the first
    writable of `NUMBA_CACHE_DIR`, `__pycache__` and the user's cache folder.
    """
    # numba notices edits only in the function's own file, but names cache files after the function.
    function.__qualname__ += f"_{_source_digest(Path(inspect.getfile(function)).parent)}"
    compiled = _njit(function, nogil=True, error_model="numpy")
    try:
        compiled._cache = _RecoveringCache(function)  # noqa: SLF001
    except RuntimeError:
        _log.warning(
            "No writable cache folder, so %s compiles at every start. Set NUMBA_CACHE_DIR to one.",
            function.__name__,
        )
    return cast(Function, compiled)


def cache_folder(function: Callable[..., Any]) -> str | None:
    """Return the writable folder in which `function` would be cached, if there is one."""
    try:
        return str(_RecoveringCache(function).cache_path)
    except RuntimeError:
        return None


@cache
def _source_digest(folder: Path) -> str:
    sources = sorted(folder.glob("*.py"))
    return hashlib.sha256(b"".join(path.read_bytes() for path in sources)).hexdigest()[:16]


class _ChecksummedCode(CompileResultCacheImpl):
    """A power cut can zero a block inside a file, and such machine code must never run."""

    def reduce(self, compiled: Any) -> tuple[bytes, bytes]:
        content = dumps(super().reduce(compiled))
        return hashlib.sha256(content).digest(), content

    def rebuild(self, target_context: Any, payload: tuple[bytes, bytes]) -> Any:
        checksum, content = payload
        if hashlib.sha256(content).digest() != checksum:
            raise ValueError("wrong checksum")
        return super().rebuild(target_context, pickle.loads(content))


class _RecoveringCache(FunctionCache):
    """A damaged file or a full disk costs a compilation, and nothing more."""

    _impl_class = _ChecksummedCode

    def load_overload(self, signature: Any, target_context: Any) -> Any:
        try:
            return super().load_overload(signature, target_context)
        except Exception:  # Unpickling damaged bytes can raise anything.
            _log.warning("The cache in %s is damaged; compiling again.", self.cache_path)
            with suppress(OSError):
                self.flush()
            return None

    def save_overload(self, signature: Any, compiled: Any) -> None:
        try:
            super().save_overload(signature, compiled)
        except Exception as error:  # The index is read first, and may be beyond repair.
            _log.warning("Cannot cache compiled code in %s: %s", self.cache_path, error)
