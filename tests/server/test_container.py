from woodlot.container import available_memory


def test_the_limit_of_a_parent_group_that_is_out_of_sight_counts(tmp_path):
    """As on ECS, where the task has the limit, and its container sees only its own group."""
    (tmp_path / "cgroup").write_text("4:memory:/ecs/task/container")
    (tmp_path / "memory").mkdir()
    (tmp_path / "memory/memory.limit_in_bytes").write_text("9223372036854771712")
    (tmp_path / "memory/memory.stat").write_text("rss 5\nhierarchical_memory_limit 1048576\ntotal_rss 5\n")
    assert available_memory(tmp_path, tmp_path / "cgroup") == 1 << 20
