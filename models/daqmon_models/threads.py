"""The limit on the threads that linear algebra uses."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from functools import cache
from threading import Lock

from threadpoolctl import ThreadpoolController

_libraries = cache(ThreadpoolController)  # found on first use, when NumPy's and SciPy's are both loaded
_lock, _limit = Lock(), ExitStack()
_callers = 0


@contextmanager
def one_blas_thread() -> Iterator[None]:
    """Run linear algebra on one thread. The matrices are so small that more threads take four times as long.

    The limit holds for the whole process, so the last caller to leave puts the earlier setting back.
    """
    global _callers
    with _lock:
        if not _callers:
            _limit.enter_context(_libraries().limit(limits=1, user_api="blas"))
        _callers += 1
    try:
        yield
    finally:
        with _lock:
            _callers -= 1
            if not _callers:
                _limit.close()
