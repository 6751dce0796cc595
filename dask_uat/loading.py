"""Open a saved table or model."""

import os
from typing import Any

from dask_uat import store
from dask_uat.cubes.table import table_from_record
from dask_uat.uniform.regressor import model_from_record

_READERS = {"table": table_from_record, "model": model_from_record}


def load(path: str | os.PathLike[str], *, storage_options: dict[str, Any] | None = None) -> Any:
    """The ``CubeTable`` or ``UniformRegressor`` that was saved at ``path``. No code is run."""
    kind, record = store.read(path, storage_options)
    try:
        return _READERS[kind](record)
    except (KeyError, TypeError) as error:
        raise ValueError(
            f"The store {os.fspath(path)} is damaged: it does not hold a whole {kind}. "
            "Restore a copy, or make it again."
        ) from error
