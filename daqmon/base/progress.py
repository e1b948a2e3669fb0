"""Show how far a long job has come, on standard error."""

import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from rich.console import Console
from rich.progress import MofNCompleteColumn, Progress

_BAR_EVERY_S, _LINE_EVERY_S = 0.1, 2.0


@contextmanager
def progress(description: str) -> Iterator[Callable[[int, int], None]]:
    """Yield a function to call with (done, total). Off a terminal, it prints a line every few seconds."""
    console = Console(stderr=True)
    columns = (*Progress.get_default_columns(), MofNCompleteColumn())
    shown_s = time.monotonic()
    with Progress(
        *columns,
        console=console,
        transient=True,
        auto_refresh=False,
        redirect_stdout=False,
        disable=not console.is_terminal,
    ) as bar:
        task = bar.add_task(description, total=None)

        def report(done: int, total: int) -> None:
            nonlocal shown_s
            if time.monotonic() - shown_s > (_BAR_EVERY_S if console.is_terminal else _LINE_EVERY_S):
                shown_s = time.monotonic()
                bar.update(task, completed=done, total=total, refresh=True)
                if not console.is_terminal:
                    print(f"{description}: {done} of {total}", file=sys.stderr, flush=True)

        yield report
