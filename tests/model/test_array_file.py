import numpy as np
import pytest

from woodlot.forest.workers import Workers
from woodlot.model import array_file
from woodlot.model.array_file import DamagedFileError, NewerFormatError, read_arrays, write_arrays

FACTS = {"labels": [True, 1, 1.0, "1", 10**30, "\0é"]}
ARRAYS = {
    "floats": np.array([np.nan, 1e308, -0.0]),
    "column_major": np.asfortranarray(np.arange(6, dtype=np.uint16).reshape(2, 3)),
    "empty": np.zeros((0, 4), np.int64),
    "scalar": np.array(7),
    "flags": np.array([True, False]),
}


@pytest.fixture
def path(tmp_path):
    write_arrays(tmp_path / "file", FACTS, ARRAYS)
    return tmp_path / "file"


@pytest.mark.parametrize("in_memory", [False, True])
def test_facts_and_arrays_come_back_exactly(path, in_memory, monkeypatch):
    monkeypatch.setattr(array_file, "_BYTES_PER_PIECE", 5)
    facts, arrays = read_arrays(path.read_bytes() if in_memory else path, workers=Workers(3))
    assert repr(facts) == repr(FACTS)
    assert list(arrays) == list(ARRAYS)
    for name, array in ARRAYS.items():
        np.testing.assert_array_equal(arrays[name], array, strict=True)


@pytest.mark.parametrize("is_wanted", [True, False])
def test_every_changed_byte_and_every_wrong_length_is_noticed(path, is_wanted, monkeypatch):
    monkeypatch.setattr(array_file, "_BYTES_PER_READ", 5)
    assert len(read_arrays(path, lambda _: is_wanted)[1]) == is_wanted * len(ARRAYS)
    whole = path.read_bytes()
    changed = [whole[:at] + bytes([whole[at] ^ 0x40]) + whole[at + 1 :] for at in range(len(whole))]
    for damaged in [*changed, *(whole[:length] for length in range(len(whole))), whole + b"\0"]:
        path.unlink()
        path.write_bytes(damaged)
        with pytest.raises(DamagedFileError):
            read_arrays(path, lambda _: is_wanted)


def test_a_later_format_is_told_from_damage(tmp_path, monkeypatch):
    with monkeypatch.context() as later_release:
        later_release.setattr(array_file, "FORMAT_VERSION", array_file.FORMAT_VERSION + 1)
        write_arrays(tmp_path / "file", FACTS, ARRAYS)
    with pytest.raises(NewerFormatError):
        read_arrays(tmp_path / "file")


def test_python_objects_are_not_stored(tmp_path):
    with pytest.raises(TypeError):
        write_arrays(tmp_path / "file", {}, {"objects": np.array([{}])})
