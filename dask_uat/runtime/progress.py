"""Progress bars on standard error, for programs that ask for them."""

from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from contextvars import ContextVar
from typing import Any

_shown = ContextVar("progress_shown", default=False)


@contextmanager
def show_progress(shown: bool = True) -> Iterator[None]:
    """Draw a bar for each computation inside the block."""
    token = _shown.set(shown)
    try:
        yield
    finally:
        _shown.reset(token)


def progress_is_shown() -> bool:
    return _shown.get()


def local_bar(label: str) -> AbstractContextManager[Any]:
    """A bar for the tasks that a local scheduler runs inside the block."""
    if not progress_is_shown():
        return nullcontext()
    from tqdm import tqdm
    from tqdm.dask import TqdmCallback

    return TqdmCallback(desc=label, unit="task", leave=False, tqdm_class=tqdm)


def follow_on_cluster(futures: Any, label: str) -> None:
    """Draw a bar until ``futures`` and the tasks behind them are done, or one has failed."""
    from distributed import futures_of
    from distributed.diagnostics.progressbar import TextProgressBar
    from tqdm import tqdm

    with tqdm(desc=label, unit="task", leave=False) as bar:

        class Bar(TextProgressBar):
            # distributed's own bar writes to standard output, which is kept for data.
            def _draw_bar(self, remaining: int, all: int, **_: Any) -> None:
                bar.total = all
                bar.update(all - remaining - bar.n)

            def _draw_stop(self, **_: Any) -> None:
                pass

        Bar(futures_of(futures))
