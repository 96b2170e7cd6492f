import subprocess
import sys

import numba.core.event
import pytest

from woodlot.forest import jit


def call_afresh():
    """As a new process would. Returns whether the kernel had to be compiled."""

    @jit.kernel
    def double(number: int) -> int:
        return 2 * number

    with numba.core.event.install_recorder("numba:compile") as compilations:
        assert double(21) == 42
    return bool(compilations.buffer)


@pytest.mark.parametrize(
    "damage", [lambda b: b"", lambda b: b[: len(b) // 2], lambda b: b[:999] + bytes([b[999] ^ 1]) + b[1000:]]
)
def test_a_damaged_cache_file_is_compiled_again(damage, tmp_path, monkeypatch):
    monkeypatch.setattr(jit, "_CACHE_ROOT", tmp_path)
    monkeypatch.setattr(jit, "_compilers", [])
    assert [call_afresh(), call_afresh()] == [True, False]
    [file] = tmp_path.glob("*/*")
    file.write_bytes(damage(file.read_bytes()))
    assert [call_afresh(), call_afresh()] == [True, False]


def test_importing_the_engine_changes_no_setting_of_the_process():
    script = """
import os, warnings, numba, numpy
def settings():
    return dict(os.environ), dict(vars(numba.config)), list(warnings.filters), numpy.geterr()
before = settings()
import woodlot.forest.training
assert settings() == before
"""
    subprocess.run([sys.executable, "-c", script], check=True)
