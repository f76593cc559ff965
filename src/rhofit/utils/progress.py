"""A progress bar on standard error, displayed for tasks that last longer than `DISPLAY_DELAY_SECONDS`."""

import sys
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass

lazy from rich.console import Console
lazy from rich.progress import BarColumn, Progress, TaskProgressColumn, TimeElapsedColumn

DISPLAY_DELAY_SECONDS = 1.0
_REFRESH_INTERVAL_SECONDS = 0.1


@dataclass
class _Stage:
    description: str
    total: float | None = None  # None if the amount of work is unknown, as in a search
    completed: float = 0.0


_active_stages: ContextVar[list[_Stage] | None] = ContextVar("active_stages", default=None)


@contextmanager
def show_progress(progress: bool | None, description: str) -> Iterator[None]:
    """Display a progress bar during the block if `progress` is true, or if it is None and stderr is a terminal.

    In nested calls, only the `progress` of the outermost call applies.
    """
    if _active_stages.get() is not None:
        yield
        return
    stages = [_Stage(description)]
    finished_event = threading.Event()
    token = _active_stages.set(stages)
    display_thread = None
    is_enabled = (sys.stderr is not None and sys.stderr.isatty()) if progress is None else progress
    if is_enabled:
        display_thread = threading.Thread(target=_display_bar, args=(stages, finished_event), daemon=True)
        display_thread.start()
    try:
        yield
    finally:
        _active_stages.reset(token)
        finished_event.set()
        if display_thread:
            display_thread.join()


@contextmanager
def track_stage(description: str, total: float | None) -> Iterator[Callable[[float], None]]:
    """Register a stage of `total` units of work, and yield a function that any thread may call to add to it."""
    with show_progress(None, description):
        stages = _active_stages.get() or []
        stage = _Stage(description, total)

        def advance_stage(amount: float) -> None:
            stage.completed += amount

        stages.append(stage)
        try:
            yield advance_stage
        finally:
            stages.pop()


def _display_bar(stages: list[_Stage], finished_event: threading.Event) -> None:
    """Display the outermost stage that has a known total, until `finished_event` is set."""
    if DISPLAY_DELAY_SECONDS and finished_event.wait(DISPLAY_DELAY_SECONDS):
        return
    columns = "{task.description}", BarColumn(), TaskProgressColumn(), TimeElapsedColumn()
    console = Console(stderr=True, force_terminal=True)
    with Progress(*columns, console=console, transient=True, redirect_stdout=False, redirect_stderr=False) as bar:
        task = bar.add_task(stages[0].description, total=None)
        while not finished_event.wait(_REFRESH_INTERVAL_SECONDS):
            displayed_stage = next((stage for stage in stages[:] if stage.total), stages[0])
            bar.tasks[0].total = displayed_stage.total
            bar.update(task, description=displayed_stage.description, completed=displayed_stage.completed)
