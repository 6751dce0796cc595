"""Everything that a fit leaves behind, and its stored form."""

from dataclasses import asdict, dataclass, fields
from functools import cached_property
from typing import Any

import numpy as np

from dask_uat import store
from dask_uat.cubes.table import CubeTable, PointTable, table_from_record
from dask_uat.models.keys import CubeKeys, Keys, PointKeys
from dask_uat.network.encoding import Encoder, position_codes, spread_codes
from dask_uat.uniform.clustering import Classes

CODES = ("spread", "position")


@dataclass(frozen=True)
class Network:
    """What regenerates the codes and the random layers."""

    width: int
    method: str
    codes: str
    seed: int

    def encoder(self, device: str = "cpu") -> Encoder:
        return Encoder(self.width, method=self.method, device=device, random_state=self.seed)

    def class_codes(self, keys: Keys, leaders: np.ndarray) -> np.ndarray:
        if self.codes == "spread":
            return spread_codes(len(leaders), self.seed)
        return position_codes(keys.in_unit_cube(leaders))


@dataclass(frozen=True, eq=False)
class Fitted:
    table: CubeTable | PointTable
    keys: Keys
    classes: Classes
    network: Network
    #: K × D: each key's value before clustering, and its standard error.
    denoised: np.ndarray
    errors: np.ndarray
    design: np.ndarray
    #: κ × D: the readout, and the design times it, which is NaN for a class without samples.
    coefficients: np.ndarray
    class_values: np.ndarray
    smoothing: list[float]
    #: ln C for the error bound: the grids and bandwidths that could have been chosen.
    log_candidates: float
    is_fine_tuned: bool
    diagnostics: dict[str, Any]

    def __getstate__(self) -> dict[str, Any]:
        return {field.name: getattr(self, field.name) for field in fields(self)}

    @cached_property
    def occupied(self) -> Keys:
        """The cubes or points that hold samples."""
        is_same = len(self.keys) == len(self.table) and not self.is_fine_tuned
        return self.keys if is_same else keys_at(self.table, self.table.totals.keys)

    @cached_property
    def std(self) -> np.ndarray:
        """K × D: the standard error and the clustering shift, added in quadrature."""
        values = self.class_values[self.classes.labels]
        shifts = 0.0 if self.is_fine_tuned else values - self.denoised
        return np.where(np.isnan(values), np.nan, np.hypot(self.errors, shifts))

    def to_record(self) -> store.Record:
        table = self.table.to_record()
        plain = {name: getattr(self, name) for name in _PLAIN_FIELDS}
        arrays = {name: getattr(self, name) for name in _PLAIN_ARRAYS}
        arrays |= {"keys": self.keys.defining_array, **vars(self.classes)}
        arrays |= {f"table_{name}": array for name, array in table.arrays.items()}
        return store.Record(
            {"table": table.fields, "network": asdict(self.network), **plain}, arrays
        )

    @classmethod
    def from_record(cls, record: store.Record) -> "Fitted":
        arrays: dict[str, Any] = record.arrays
        table_arrays = {n[len("table_") :]: a for n, a in arrays.items() if n.startswith("table_")}
        table = table_from_record(store.Record(record.fields["table"], table_arrays))
        return cls(
            table=table,
            keys=keys_at(table, arrays["keys"]),
            classes=Classes(arrays["labels"], arrays["leaders"], arrays["eps"]),
            network=Network(**record.fields["network"]),
            **{name: arrays[name] for name in _PLAIN_ARRAYS},
            **{name: record.fields[name] for name in _PLAIN_FIELDS},
        )


_PLAIN_ARRAYS = ("denoised", "errors", "design", "coefficients", "class_values")
_PLAIN_FIELDS = ("smoothing", "log_candidates", "is_fine_tuned", "diagnostics")


def keys_at(table: CubeTable | PointTable, places: np.ndarray) -> Keys:
    """Keys of the table's kind: cubes of its grid by id, or points."""
    return CubeKeys(table.grid, places) if isinstance(table, CubeTable) else PointKeys(places)
