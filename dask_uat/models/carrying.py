"""A model as one key of a graph, so that each worker is sent it once."""

import io
import pickle
from typing import Any

import cloudpickle
from dask.delayed import Delayed
from dask.task_spec import DataNode, Task

from dask_uat.models.parts import Packed
from dask_uat.runtime import layers
from dask_uat.runtime.scheduling import active_client


def carried(function: Any) -> Delayed:
    """A function of a model. Its key depends on the model's parts that the workers hold.

    So the cluster keeps those while the graph runs, even if the model itself is deleted.
    """
    if active_client() is not None:
        pickler = _WithoutParts(file := io.BytesIO())
        pickler.dump(function)
        if pickler.futures:
            key, rest = layers.unique_name("model"), DataNode(None, file.getvalue())
            task = Task(key, _joined, rest, *pickler.futures)
            return Delayed(key, layers.graph(key, {key: task}, ()))
    return layers.held(function)


class _WithoutParts(cloudpickle.Pickler):
    def __init__(self, file: io.BytesIO) -> None:
        super().__init__(file)
        #: Each with its number.
        self.futures: dict[Any, int] = {}

    def persistent_id(self, value: object) -> int | None:
        if isinstance(value, Packed) and value.is_dependency:
            return self.futures.setdefault(value.future, len(self.futures))
        return None


class _WithParts(pickle.Unpickler):
    contents: tuple[bytes, ...]

    def persistent_load(self, number: int) -> Packed:
        return Packed(self.contents[number])


def _joined(rest: bytes, *contents: bytes) -> Any:
    unpickler = _WithParts(io.BytesIO(rest))
    unpickler.contents = contents
    return unpickler.load()
