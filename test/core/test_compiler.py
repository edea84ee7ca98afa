"""The disk cache of compiled code. Each `start` imports a small package anew."""

import importlib
import sys

import numba
import pytest
from numba.core.caching import IndexDataCacheFile

from uncertain_dynamics.core import compiler

HELPER = """
from uncertain_dynamics.core.compiler import inlined

@inlined
def factor():
    return {}
"""
KERNEL = """
from uncertain_dynamics.core.compiler import entry_point
from .helper import factor

@entry_point
def scaled(value):
    return factor() * value
"""


@pytest.fixture
def package(tmp_path, monkeypatch):
    folder = tmp_path / "scaling"
    folder.mkdir()
    (folder / "helper.py").write_text(HELPER.format(2))
    (folder / "kernel.py").write_text(KERNEL)
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setattr(sys, "dont_write_bytecode", True)
    monkeypatch.setattr(numba.config, "CACHE_DIR", "")
    return folder


def start():
    """Return the kernel's result for 10, and whether it had to be compiled."""
    compiler._source_digest.cache_clear()
    try:
        scaled = importlib.import_module("scaling.kernel").scaled
        return scaled(10), bool(scaled.stats.cache_misses)
    finally:
        for name in ("scaling", "scaling.kernel", "scaling.helper"):
            sys.modules.pop(name, None)


def test_an_edit_to_another_file_of_the_folder_invalidates_the_cache(package):
    assert [start(), start()] == [(20, True), (20, False)]
    (package / "helper.py").write_text(HELPER.format(3))
    assert start() == (30, True)


def zero_a_block(content):
    middle = len(content) // 4
    return content[:middle] + bytes(64) + content[middle + 64 :]


@pytest.mark.parametrize("pattern", ["*.nbi", "*.nbc"])
@pytest.mark.parametrize("damage", [lambda _: b"", lambda whole: whole[:-40], zero_a_block])
def test_a_damaged_cache_is_compiled_again_and_mended(package, pattern, damage):
    start()
    (file,) = package.rglob(pattern)
    file.write_bytes(damage(file.read_bytes()))

    assert [start(), start()] == [(20, True), (20, False)]


def test_a_full_disk_costs_only_the_cache(package, monkeypatch, caplog):
    monkeypatch.setattr(IndexDataCacheFile, "_open_for_write", lambda *_: open("/dev/full", "wb"))  # noqa: PTH123, SIM115

    assert start() == (20, True)
    assert "No space left" in caplog.text


def test_with_no_writable_folder_it_runs_and_warns(package, monkeypatch, caplog):
    (package / "__pycache__").touch()  # Unlike permissions, a file stops root too.
    monkeypatch.setenv("XDG_CACHE_HOME", str(package / "kernel.py"))

    assert start() == (20, True)
    assert "NUMBA_CACHE_DIR" in caplog.text
