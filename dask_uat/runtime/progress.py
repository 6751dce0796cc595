"""The stages of a job, as bars on a terminal and as a line now and then in a log."""

import logging
import math
import sys
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from datetime import timedelta
from typing import Any

from dask_uat.runtime.settings import progress_interval

logger = logging.getLogger("dask_uat")

_REDRAW_SECONDS = 0.25
_shown = ContextVar("progress_shown", default=False)


class Stage:
    """How far one stage has come. Any thread may advance it."""

    def __init__(self, label: str, total: float | None, unit: str) -> None:
        self.label, self.total, self.unit = label, total, unit
        self.done: float = 0
        #: The share that is finished, if that is known and the total is not.
        self.share: float | None = None
        #: Called before each report, for work that is counted somewhere else.
        self.refresh: Callable[[], None] = lambda: None
        self._started, self._lock = time.monotonic(), threading.Lock()
        self._bar: Any = None
        self._is_printed = False

    def advance(self, amount: float = 1) -> None:
        with self._lock:
            self.done += amount

    def line(self) -> str:
        elapsed = max(time.monotonic() - self._started, 1e-9)
        facts, done = [], min(self.done, self.total or math.inf)
        share = done / self.total if self.total else self.share
        if done or self.total:
            of_total = f" of {self.total:,.0f}" if self.total else ""
            facts.append(f"{done:,.0f}{of_total} {self.unit}")
        if share:
            facts.append(f"{math.floor(100 * share)}%")
        if done:
            rate = done / elapsed
            facts.append(f"{rate:{',.0f' if rate >= 10 else '.2g'}} {self.unit}/s")
        facts.append(f"{_clock(elapsed)} so far")
        if share and share < 1:
            facts.append(f"about {_clock(elapsed / share - elapsed)} left")
        return f"{self.label}: {', '.join(facts)}"

    def _draw(self) -> None:
        bar = self._bar
        bar.total, bar.n, bar.unit = self.total, min(self.done, self.total or math.inf), self.unit
        bar.unit_scale = max(self.done, self.total or 0) >= 1000
        # With no total there is no bar to fill, and the line says more than tqdm's counter.
        bar.bar_format = None if self.total else "{desc}"
        bar.set_description_str(self.label if self.total else self.line())


class _Reporter:
    """The open stages, and a thread that reports the innermost while there are any."""

    def __init__(self) -> None:
        self.stages: list[Stage] = []
        self._lock = threading.RLock()
        self._is_running = False
        self._last_line = self._last_busy = -math.inf

    @contextmanager
    def following(self, stage: Stage) -> Iterator[None]:
        interval = progress_interval()
        with self._lock:
            # A run of short stages is one job, and is due its line like one long stage.
            if not self.stages and time.monotonic() - self._last_busy > 1:
                self._last_line = time.monotonic()
            self.stages.append(stage)
            self._interval = interval
            if not self._is_running:
                self._is_running = True
                threading.Thread(target=self._run, name="dask-uat progress", daemon=True).start()
        try:
            yield
        finally:
            with self._lock:
                self.stages.remove(stage)
                self._last_busy = time.monotonic()
                if stage._bar is not None:
                    stage._bar.close()

    def _run(self) -> None:
        while True:
            time.sleep(min(_REDRAW_SECONDS, self._interval))
            with self._lock:
                if not self.stages:
                    self._is_running = False
                    return
                stage = self.stages[-1]
            is_due = time.monotonic() - self._last_line >= self._interval
            if is_due or stage._bar is not None:
                stage.refresh()
                self._report(stage, is_due)

    def _report(self, stage: Stage, is_due: bool) -> None:
        with self._lock:
            if stage not in self.stages:
                return
            if stage._bar is not None:
                stage._draw()
            if is_due:
                self._last_line = time.monotonic()
                logger.info("%s", line := stage.line())
                if stage._is_printed:
                    print(line, file=sys.stderr, flush=True)


_reporter = _Reporter()


@contextmanager
def show_progress(shown: bool = True) -> Iterator[None]:
    """Show the block's stages on standard error: bars on a terminal, and otherwise lines."""
    token = _shown.set(shown)
    try:
        # Time that falls in no stage gets its lines too.
        with stage("working", has_bar=False):
            yield
    finally:
        _shown.reset(token)


def progress_is_shown() -> bool:
    """Whether bars are drawn."""
    return _shown.get() and sys.stderr.isatty()


def is_followed() -> bool:
    return _shown.get() or logger.isEnabledFor(logging.INFO)


@contextmanager
def stage(
    label: str, total: float | None = None, unit: str = "steps", *, has_bar: bool = True
) -> Iterator[Stage]:
    """Name the work in the block. It is reported as it runs, whether or not it is advanced."""
    current = Stage(label, total, unit)
    if not is_followed():
        yield current
        return
    current._is_printed = _shown.get() and not sys.stderr.isatty()
    if has_bar and progress_is_shown():
        from tqdm import tqdm

        current._bar = tqdm(desc=label, bar_format="{desc}:", leave=False, dynamic_ncols=True)
    with _reporter.following(current):
        yield current


def _clock(seconds: float) -> str:
    return str(timedelta(seconds=round(seconds)))
