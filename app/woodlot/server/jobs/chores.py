"""What a replica does in the background, and what that tells of the things that it depends on."""

import math
import time
from collections.abc import Callable

from woodlot.limits import GIB
from woodlot.server.jobs.loader import ModelLoader
from woodlot.server.jobs.memory import release_freed_memory
from woodlot.server.jobs.threads import Periodic
from woodlot.server.store.data_folder import SWEEP_SECONDS
from woodlot.server.store.storage import Storage
from woodlot.server.store.sweeping import Sweeper

_FOLLOW_SECONDS = 0.25
_PROBE_SECONDS = 2
_RELEASE_SECONDS = 20
_SLOW_SECONDS = 2  # an answer that is this late counts as none


class _Probe(Periodic):
    """A chore whose success shows that something works."""

    def __init__(self, name: str, seconds: float, function: Callable[[], object]) -> None:
        self._good_until = math.inf  # it worked a moment ago, or the server would not have started

        def probe() -> None:
            self._good_until = min(self._good_until, time.monotonic() + _SLOW_SECONDS)
            try:
                function()
            except Exception:
                self._good_until = 0
                raise
            self._good_until = math.inf

        super().__init__(name, seconds, probe)

    def passes(self) -> bool:
        return time.monotonic() < self._good_until


class Chores:
    """Each has a thread, so that one that hangs holds up no other."""

    def __init__(self, storage: Storage, loader: ModelLoader) -> None:
        self.free_disk_bytes = 0
        self._folder = storage.folder
        self._probes = {
            "database": _Probe("follow", _FOLLOW_SECONDS, loader.follow),
            "storage": _Probe("storage", _PROBE_SECONDS, lambda: storage.files.check()),
            "disk": _Probe("disk", _PROBE_SECONDS, self._check_disk),
        }
        self._all = (
            *self._probes.values(),
            Periodic("preload", _FOLLOW_SECONDS, loader.preload),
            Periodic("sweep", SWEEP_SECONDS, Sweeper(storage).sweep),
            Periodic("memory", _RELEASE_SECONDS, release_freed_memory),
        )

    def start(self) -> None:
        for chore in self._all:
            chore.start()

    def stop(self) -> None:
        for chore in self._all:
            chore.stop()

    def checks(self) -> dict[str, bool]:
        return {name: probe.passes() for name, probe in self._probes.items()}

    def has_ample_disk(self, n_bytes: int) -> bool:
        """So much at the last look that there is no need for another."""
        return self.free_disk_bytes - n_bytes > self._folder.min_free_bytes + GIB

    def _check_disk(self) -> None:
        self.free_disk_bytes = self._folder.free_bytes()
        self._folder.check_room()
