"""Run a long job on every core, and show its progress on standard error."""

import signal
import sys
import time
import warnings
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures.process import BrokenProcessPool
from contextlib import closing, contextmanager
from typing import TypeVar

from rich.console import Console
from rich.progress import MofNCompleteColumn, Progress

from daqmon.base.errors import DaqmonError
from daqmon.base.system import end_with_parent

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


Item = TypeVar("Item")
Result = TypeVar("Result")

# A worker takes a second or two to load its libraries, so a batch that will be over by then stays in this process.
_WORTH_WORKERS_S = 4.0
_SAMPLED_S = 0.3


def parallel_map(work: Callable[[Item], Result], items: Sequence[Item], description: str) -> list[Result]:
    """Apply `work` to every item, on all cores if that is faster, and return the results in order.

    `work` and the items may be pickled for other processes, so it must not rely on side effects.
    """
    results: list[Result] = []
    with progress(description) as report:
        for result in _mapped(work, items):
            results.append(result)
            report(len(results), len(items))
    return results


def _mapped(work: Callable[[Item], Result], items: Sequence[Item]) -> Iterator[Result]:
    """Work in this process until the time per item shows that workers would be faster."""
    began_s = time.monotonic()
    for done, item in enumerate(items):
        spent_s, left = time.monotonic() - began_s, len(items) - done
        # The first item also pays for imports and compilation, so it says little of the rest.
        if done > 1 and left > 1 and spent_s > _SAMPLED_S and spent_s / (done - 1) * left > _WORTH_WORKERS_S:
            yield from _on_every_core(work, items[done:])
            return
        yield work(item)
        if done == 0:
            began_s = time.monotonic()


def _on_every_core(work: Callable[[Item], Result], items: Sequence[Item]) -> Iterator[Result]:
    import joblib  # here, since the daemon has no batch and need not load it

    pool = joblib.Parallel(n_jobs=-1, return_as="generator", max_nbytes=None, initializer=_init_worker)
    try:
        with warnings.catch_warnings(), closing(pool(map(joblib.delayed(work), items))) as results:
            warnings.filterwarnings("ignore", module="joblib")  # of the work left over after Ctrl-C
            yield from results
    except BrokenProcessPool as error:
        raise DaqmonError(
            "a worker process died, out of memory or on a damaged file; try fewer files at once"
        ) from error


def _init_worker() -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # the parent answers Ctrl-C
    end_with_parent()  # or a killed parent would leave it waiting for work
