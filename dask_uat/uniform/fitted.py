"""The parts that a fit leaves behind, and their stored form."""

from dataclasses import asdict, dataclass
from typing import Any

import numpy as np

from dask_uat import store
from dask_uat.cubes.tables.table import table_from_record
from dask_uat.uniform.error_parts import error_parts
from dask_uat.uniform.network import Layers, Network
from dask_uat.uniform.prediction import Lookup, Predictor, keys_at
from dask_uat.uniform.smoothing.convolving.smoothed import lone_variance
from dask_uat.uniform.support import Denoised, Support

_TABLE = "table_"
_SUPPORT_FIELDS = ("smoothing", "log_candidates", "is_fine_tuned")


@dataclass(frozen=True, eq=False)
class Fitted:
    lookup: Lookup
    support: Support
    network: Network
    eps: np.ndarray
    diagnostics: dict[str, Any]

    def predictor(self, figures: tuple[np.ndarray, ...], distance: np.ndarray | None) -> Predictor:
        reach = None if distance is None else (self.support.occupied, distance)
        return Predictor(self.lookup, figures, reach)

    def to_record(self) -> store.Record:
        """What can be worked out again in seconds is left out."""
        lookup, support, network = self.lookup, self.support, self.network
        table = support.table.to_record()
        arrays = {
            "keys": lookup.keys.defining_array,
            "labels": lookup.labels.astype(np.min_scalar_type(len(network.leaders) - 1)),
            "class_values": lookup.class_values,
            "lone_variance": support.lone_variance,
            "leaders": network.leaders,
            "coefficients": network.coefficients,
            "eps": self.eps,
            **{_TABLE + name: array for name, array in table.arrays.items()},
        }
        if not support.is_quick:
            arrays |= {"denoised": support.denoised.values, "errors": support.denoised.errors}
            arrays |= {"bias": support.bias} if support.has_bias else {}
        if not network.is_quick:
            arrays["design"] = network.design
        fields = {
            "table": table.fields,
            "network": asdict(network.layers),
            "diagnostics": self.diagnostics,
            "has_bias": support.has_bias,
            **{name: getattr(support, name) for name in _SUPPORT_FIELDS},
        }
        return store.Record(fields, arrays)

    @classmethod
    def from_record(cls, record: store.Record) -> "Fitted":
        fields, arrays = record.fields, record.arrays
        own = {n.removeprefix(_TABLE): a for n, a in arrays.items() if n.startswith(_TABLE)}
        table = table_from_record(store.Record(fields["table"], own))
        keys, diagnostics = keys_at(table, arrays["keys"]), fields["diagnostics"]
        lookup = Lookup(keys, arrays["labels"].astype(np.int32), arrays["class_values"])
        error, is_version_1 = diagnostics["estimated_error"], "lone_variance" not in arrays
        support = Support(
            table,
            lookup,
            lone_variance=(
                lone_variance(table.moments, error) if is_version_1 else arrays["lone_variance"]
            ),
            known=Denoised(arrays["denoised"], arrays["errors"]) if "errors" in arrays else None,
            has_bias=fields.get("has_bias", False),
            known_bias=arrays.get("bias"),
            **{name: fields[name] for name in _SUPPORT_FIELDS},
        )
        if is_version_1:
            diagnostics = diagnostics | error_parts(support, table, error)
        layers, design = Layers(**fields["network"]), arrays.get("design")
        network = Network(layers, keys, arrays["leaders"], arrays["coefficients"], design)
        return cls(lookup, support, network, arrays["eps"], diagnostics)
