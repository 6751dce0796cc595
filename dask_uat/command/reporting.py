"""What a command says: data on standard output, and all else on standard error."""

import json
import math
import warnings
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from functools import cache
from typing import Any

import click

from dask_uat.runtime.progress import show_progress

#: Errors whose message is written for the user. Any other is shown with its type.
_EXPLAINED = (ValueError, TypeError, OSError, ImportError, MemoryError)
_CLICKS_OWN = (click.ClickException, click.Abort, click.exceptions.Exit, BrokenPipeError)


class ReportingGroup(click.Group):
    """Runs a command with progress, one-line warnings, and errors without a traceback."""

    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(self.commands)

    def invoke(self, ctx: click.Context) -> Any:
        with _brief_warnings(), show_progress():
            try:
                return super().invoke(ctx)
            except _CLICKS_OWN:
                raise
            except Exception as error:
                if ctx.params["traceback"]:
                    raise
                raise click.ClickException(_explain(error)) from error


@contextmanager
def _brief_warnings() -> Iterator[None]:
    """Each message once, on one line."""
    usual, once = warnings.showwarning, cache(warn)
    warnings.showwarning = lambda message, *_, **__: once(str(message))
    try:
        yield
    finally:
        warnings.showwarning = usual


def _explain(error: Exception) -> str:
    if isinstance(error, OSError) and error.strerror:
        return error.strerror + (f": {error.filename}" if error.filename else "")
    if isinstance(error, _EXPLAINED) and str(error):
        return str(error)
    return f"{type(error).__name__}: {error} (dask-uat --traceback ... shows where.)"


def note(text: str) -> None:
    click.echo(text, err=True)


def warn(text: str) -> None:
    note(f"Warning: {' '.join(text.split())}")


def counted(number: int, noun: str, plural: str | None = None) -> str:
    return f"{number:,} {noun if number == 1 else plural or noun + 's'}"


def warn_of_dropped(dropped: Mapping[str, int]) -> None:
    causes = {"missing": "with a missing or infinite value", "outside": "outside the bounds"}
    if "filtered" in dropped:
        # No warning, since it was asked for.
        note(f"--where filtered out {counted(dropped['filtered'], 'row')}.")
    parts = [f"{counted(dropped[key], 'row')} {causes[key]}" for key in causes if dropped[key]]
    if parts:
        warn(f"dropped {' and '.join(parts)}.")


def print_json(facts: Mapping[str, Any]) -> None:
    click.echo(json.dumps(plain(facts), indent=2, allow_nan=False))


def print_lines(lines: Mapping[str, Any]) -> None:
    """Labels in one column, and values in the next."""
    width = max(map(len, lines))
    for label, value in lines.items():
        click.echo(f"{label:<{width}}  {readable(value)}")


def plain(value: Any) -> Any:
    """The value in JSON's types. JSON has no NaN or infinity, so they become None."""
    if hasattr(value, "tolist"):
        value = value.tolist()
    if isinstance(value, Mapping):
        return {key: plain(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [plain(item) for item in value]
    return None if isinstance(value, float) and not math.isfinite(value) else value


def readable(value: Any) -> str:
    value = value.tolist() if hasattr(value, "tolist") else value
    if isinstance(value, list | tuple):
        return ", ".join(map(readable, value))
    if isinstance(value, float):
        return f"{value:.4g}" if abs(value) < 1e4 or abs(value) >= 1e12 else f"{value:,.0f}"
    if isinstance(value, int):
        # No separator below 10,000, where lists of counts would be hard to read.
        return f"{value:,}" if value >= 10_000 else str(value)
    # A name from a file must not drive the terminal.
    text = "none" if value is None else str(value)
    return text if text.isprintable() else repr(text)[1:-1]
