"""What to say when a file cannot be read, or a package that reads it is missing."""

import importlib
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any


class UnreadableError(ValueError):
    """A file is damaged, or is not what its name says. The message names it."""


class ChangedError(UnreadableError):
    """A file or an array is no longer the one that was opened."""

    def __str__(self) -> str:
        return (
            f"{self.args[0]} has changed since it was opened. Open it again, once nothing is "
            "writing to it."
        )


@contextmanager
def reading(name: str) -> Iterator[None]:
    """Name the file in whatever a library raises over it; each has error types of its own."""
    try:
        yield
    except (UnreadableError, MemoryError, ImportError, Warning):
        raise
    except (FileNotFoundError, PermissionError) as error:
        raise type(error)(f"Cannot read {name}: {error.strerror or error}.") from error
    except Exception as error:
        cause = str(error).strip().rstrip(".") or type(error).__name__
        raise UnreadableError(
            f"Cannot read {name}: {cause}. If it is truncated or corrupt, restore it or leave "
            "it out."
        ) from error


def library(name: str, label: str) -> Any:
    """A module of the extra ``geo``, which reading ``label`` needs."""
    try:
        return importlib.import_module(name)
    except ImportError as error:
        raise missing_extra(f"Reading {label}", "geo") from error


def missing_extra(what: str, extra: str) -> ImportError:
    return ImportError(
        f'{what} needs the extra "{extra}". Install it with: pip install "dask-uat[{extra}]" '
        f'(in a checkout: pip install ".[{extra}]").'
    )
