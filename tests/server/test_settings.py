import os

import pytest
from pydantic import ValidationError

from woodlot.container import available_memory, available_threads
from woodlot.server.settings import Settings


def test_variables_set_limits_and_empty_ones_are_ignored(monkeypatch):
    monkeypatch.setenv("WOODLOT_MAX_ROWS", "7")
    monkeypatch.setenv("WOODLOT_DATABASE_URL", "")
    settings = Settings()
    assert (settings.max_rows, settings.database_url) == (7, None)


def test_a_small_container_takes_fewer_cells():
    for memory, n_cells in [(100 * 10**9, 10**9), (10**9, 37_500_000)]:
        assert Settings(max_memory_bytes=memory).max_cells == n_cells


def test_the_database_password_is_not_printed():
    assert "hunter2" not in repr(Settings(database_url="postgresql://user:hunter2@localhost/woodlot"))


def test_a_bad_value_names_its_setting(monkeypatch):
    monkeypatch.setenv("WOODLOT_THREADS", "0")
    with pytest.raises(ValidationError, match="threads"):
        Settings()


def control_groups(folder, memberships, files):
    for name, text in {**files, "memberships": memberships}.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(text + "\n")
    return folder, folder / "memberships"


@pytest.mark.parametrize(
    ("memberships", "files"),
    [
        ("0::/", {"cpu.max": "50000 100000", "memory.max": "1048576"}),
        ("0::/pod/box", {"pod/cpu.max": "100000 100000", "pod/memory.max": "1048576", "pod/box/memory.max": "max"}),
        (
            "4:memory:/docker/unseen\n2:cpu,cpuacct:/docker/unseen",
            {
                "cpu/cpu.cfs_quota_us": "100000",
                "cpu/cpu.cfs_period_us": "100000",
                "memory/memory.limit_in_bytes": "1048576",
            },
        ),
    ],
)
def test_the_tightest_quota_counts(tmp_path, memberships, files):
    groups = control_groups(tmp_path, memberships, files)
    assert (available_threads(*groups), available_memory(*groups)) == (1, 1 << 20)


def test_without_a_quota_the_machine_counts(tmp_path):
    unlimited = {"cpu.max": "max 100000", "cpu/cpu.cfs_quota_us": "-1", "cpu/cpu.cfs_period_us": "100000"}
    groups = control_groups(tmp_path, "0::/\n1:cpu:/", unlimited | {"memory.max": "max"})
    absent = tmp_path / "absent"
    assert 1 <= available_threads(*groups) == available_threads(absent, absent) <= os.cpu_count()
    assert available_memory(*groups) == available_memory(absent, absent) > 1 << 28
