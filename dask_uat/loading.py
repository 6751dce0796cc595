"""Open a saved table or model."""

import os
from importlib import import_module
from typing import Any

from dask_uat import store

# By name, so that opening one kind does not pay for importing the others.
_READERS = {
    "table": ("dask_uat.cubes.tables.sharded", "any_table_from_record"),
    "model": ("dask_uat.uniform.regressor", "model_from_record"),
    "surface": ("dask_uat.surface.regressor", "surface_from_record"),
    "network": ("dask_uat.wide.regressor", "network_from_record"),
}


def load(path: str | os.PathLike[str], *, storage_options: dict[str, Any] | None = None) -> Any:
    """The table or model that was saved at ``path``. No code from it is run.

    >>> denoise([0.1, 0.2, 1.5], [1, 3, 5], spacing=1).save("cells.zip")
    >>> load("cells.zip").mean
    array([2., 5.])
    """
    return _load(_READERS, path, storage_options)


def load_for_command(path: str, storage_options: dict[str, Any] | None) -> Any:
    """As ``load``, but a surface comes without scikit-learn, which takes long to import."""
    readers = _READERS | {"surface": ("dask_uat.surface.surface", "fitted_from_record")}
    return _load(readers, path, storage_options)


def _load(
    readers: dict[str, tuple[str, str]],
    path: str | os.PathLike[str],
    storage_options: dict[str, Any] | None,
) -> Any:
    kind, record = store.read(path, storage_options)
    try:
        module, reader = readers[kind]
        return getattr(import_module(module), reader)(record)
    except (KeyError, TypeError) as error:
        raise ValueError(
            f"The store {os.fspath(path)} is damaged: it does not hold a whole {kind}. "
            "Restore a copy, or make it again."
        ) from error
