"""A progress bar, for a terminal or a notebook."""

import sys
import threading
import time
from typing import Any, Self

_SECONDS_BETWEEN_UPDATES = 0.1  # each is a message to the notebook's browser


class ProgressBar:
    """In a notebook, or on standard error if that is a terminal. It leaves no trace. Any thread may call `show`."""

    def __init__(self) -> None:
        self._view: _NotebookView | _TerminalView | None = None
        self._lock = threading.Lock()

    def __enter__(self) -> Self:
        shell = sys.modules["IPython"].get_ipython() if "IPython" in sys.modules else None
        if hasattr(shell, "kernel"):
            self._view = _NotebookView()
        elif sys.stderr is not None and sys.stderr.isatty():
            self._view = _TerminalView()
        return self

    def __exit__(self, *_: object) -> None:
        if self._view:
            self._view.close()

    def show(self, stage: str, share_done: float | None = None) -> None:
        if self._view:
            with self._lock:
                self._view.show(stage, share_done)


class _TerminalView:
    def __init__(self) -> None:
        from rich.console import Console
        from rich.progress import BarColumn, Progress, TaskProgressColumn, TextColumn, TimeElapsedColumn

        columns = TextColumn("{task.description}"), BarColumn(), TaskProgressColumn(), TimeElapsedColumn()
        self._progress = Progress(*columns, console=Console(stderr=True), transient=True, redirect_stdout=False)
        self._progress.start()
        self._stage = ""

    def show(self, stage: str, share_done: float | None) -> None:
        if stage != self._stage:
            for task in self._progress.task_ids:
                self._progress.remove_task(task)
            self._stage, self._task = stage, self._progress.add_task(stage, total=None if share_done is None else 1)
        self._progress.update(self._task, completed=share_done)

    def close(self) -> None:
        self._progress.stop()


class _NotebookView:
    """Plain HTML, which needs no widget extension."""

    def __init__(self) -> None:
        from IPython.display import display

        self._output: Any = display({"text/html": ""}, raw=True, display_id=True)
        self._shown_at = 0.0

    def show(self, stage: str, share_done: float | None) -> None:
        if (now := time.monotonic()) - self._shown_at > _SECONDS_BETWEEN_UPDATES:
            value = "" if share_done is None else f' value="{share_done:.3f}"'
            self._output.update({"text/html": f"{stage} <progress{value}></progress>"}, raw=True)
            self._shown_at = now

    def close(self) -> None:
        self._output.update({"text/html": ""}, raw=True)
