"""Run a long job on every core, and show its progress on standard error."""

import gc
import math
import signal
import sys
import threading
import time
import warnings
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import BrokenExecutor
from contextlib import closing, contextmanager
from typing import Any, TypeVar

from daqmon.base.errors import DaqmonError
from daqmon.base.system import CAN_FORK, end_with_parent

# rich and joblib are imported where they are used, since neither the daemon nor a short batch needs them.

_BAR_EVERY_S, _LINE_EVERY_S = 0.1, 2.0

Report = Callable[[int, int], None]  # called with the numbers done and in all


@contextmanager
def progress(description: str) -> Iterator[Report]:
    """Yield a function to call with (done, total). Off a terminal, it prints a line every few seconds."""
    if not (sys.stderr and sys.stderr.isatty()):
        yield _at_most_every(
            _LINE_EVERY_S, lambda done, total: print(f"{description}: {done} of {total}", file=sys.stderr, flush=True)
        )
        return
    from rich.console import Console
    from rich.progress import MofNCompleteColumn, Progress

    columns = (*Progress.get_default_columns(), MofNCompleteColumn())
    console = Console(stderr=True)
    with Progress(*columns, console=console, transient=True, auto_refresh=False, redirect_stdout=False) as bar:
        task = bar.add_task(description, total=None)
        yield _at_most_every(
            _BAR_EVERY_S, lambda done, total: bar.update(task, completed=done, total=total, refresh=True)
        )


def _at_most_every(interval_s: float, show: Report) -> Report:
    shown_s = time.monotonic()

    def report(done: int, total: int) -> None:
        nonlocal shown_s
        if time.monotonic() - shown_s > interval_s:
            shown_s = time.monotonic()
            show(done, total)

    return report


Item = TypeVar("Item")
Result = TypeVar("Result")

# A batch that will be over this soon stays in its process. A forked worker is ready at once, but a new interpreter
# takes a second or two to load its libraries.
_WORTH_FORKS_S, _WORTH_INTERPRETERS_S = 0.4, 4.0
_SAMPLED_SHARE = 0.05  # of that time, for which the first items are timed
_CHUNK_S = 0.05  # of work that a forked worker takes at a time

_forked_work: Callable[[int], Any]  # in a forked worker: the work on the item with this index
_heeds_ctrl_c = _is_interrupted = False  # likewise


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
    # A lock that another thread holds would stay locked in a fork.
    forks = CAN_FORK and threading.active_count() == 1
    worth_s = _WORTH_FORKS_S if forks else _WORTH_INTERPRETERS_S
    yield from map(work, items[:1])  # it also pays for imports, so its time says little of the rest
    began_s = time.monotonic()
    for done, item in enumerate(items[1:], 1):
        yield work(item)
        spent_s, left = time.monotonic() - began_s, len(items) - done - 1
        if left > 1 and spent_s > _SAMPLED_SHARE * worth_s and spent_s / done * left > worth_s:
            break
    else:
        return
    rest = items[-left:]
    try:
        yield from _in_forks(work, rest, spent_s / done) if forks else _in_new_interpreters(work, rest)
    except BrokenExecutor as error:
        raise DaqmonError(
            "a worker process died, out of memory or on a damaged file; try fewer files at once"
        ) from error


def _in_forks(work: Callable[[Item], Result], items: Sequence[Item], item_s: float) -> Iterator[Result]:
    """Work in copies of this process. They inherit its libraries, the work and the items, so only results are sent."""
    import multiprocessing
    from concurrent.futures import ProcessPoolExecutor

    import joblib

    # joblib heeds a container's limit, and says 1 where no worker can start, as in a worker of the caller's own pool.
    cores = min(joblib.effective_n_jobs(-1), len(items))
    if cores == 1:
        yield from map(work, items)
        return
    pool = ProcessPoolExecutor(cores, multiprocessing.get_context("fork"), _init_fork, (lambda at: work(items[at]),))
    try:
        yield from pool.map(_work_in_fork, range(len(items)), chunksize=math.ceil(_CHUNK_S / item_s))
    finally:
        pool.shutdown(cancel_futures=True)


def _init_fork(work: Callable[[int], Any]) -> None:
    global _forked_work, _heeds_ctrl_c
    _forked_work = work
    _heeds_ctrl_c = signal.getsignal(signal.SIGINT) is signal.default_int_handler  # as its parent does
    signal.signal(signal.SIGTERM, signal.SIG_DFL)  # the pool ends its workers so, whatever the parent's handler
    gc.freeze()  # or a collection would touch, and so copy, all the memory that it shares with its parent
    _init_worker()


def _work_in_fork(index: int) -> Any:
    """Work on one item. Ctrl-C ends that and any that wait, but must not cut short a result that is being sent."""
    global _is_interrupted
    if _is_interrupted:
        raise KeyboardInterrupt
    try:
        if _heeds_ctrl_c:
            signal.signal(signal.SIGINT, signal.default_int_handler)
        return _forked_work(index)
    except KeyboardInterrupt:
        _is_interrupted = True
        raise
    finally:
        signal.signal(signal.SIGINT, signal.SIG_IGN)


def _in_new_interpreters(work: Callable[[Item], Result], items: Sequence[Item]) -> Iterator[Result]:
    import joblib

    pool = joblib.Parallel(n_jobs=-1, return_as="generator", max_nbytes=None, initializer=_init_worker)
    with warnings.catch_warnings(), closing(pool(map(joblib.delayed(work), items))) as results:
        warnings.filterwarnings("ignore", module="joblib")  # of the work left over after Ctrl-C
        yield from results


def _init_worker() -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # the parent answers Ctrl-C
    end_with_parent()  # or a killed parent would leave it waiting for work
