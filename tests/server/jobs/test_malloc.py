import platform
import subprocess
import sys

import pytest

from woodlot.limits import MIB

# Twelve threads that stay alive each fill and free 24 MiB twice. It prints the bytes that the process has kept.
PROGRAM = """
import sys, threading, psutil
from concurrent.futures import ThreadPoolExecutor
from woodlot.server.jobs.memory import MemorySettings, release_freed_memory, tune_malloc

def work(_):
    all_started.wait()
    for _ in range(2):
        block = b"1" * (24 << 20)
        del block

tune_malloc(MemorySettings(max_memory_bytes=int(sys.argv[1]) << 30))
all_started, before = threading.Barrier(12), psutil.Process().memory_info().rss
with ThreadPoolExecutor(12) as pool:
    list(pool.map(work, range(12)))
    release_freed_memory()
    print(psutil.Process().memory_info().rss - before)
"""


@pytest.mark.skipif(platform.libc_ver()[0] != "glibc", reason="only glibc has these settings")
def test_threads_keep_what_they_free_only_where_memory_is_ample():
    small, ample = (int(subprocess.check_output([sys.executable, "-c", PROGRAM, gib])) for gib in ("2", "64"))
    assert small < 48 * MIB
    assert ample > 200 * MIB
