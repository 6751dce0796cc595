"""Targets that are missing in different rows."""

from dataclasses import replace
from functools import partial

import numpy as np

from dask_uat.cubes.binning.row_status import small_blocks
from dask_uat.samples import Block, Part, Samples
from dask_uat.samples.mapping import MappedSamples
from dask_uat.surface.effects.census import reduced
from dask_uat.surface.effects.points import have_all_but_targets
from dask_uat.surface.options import Options


def count_known(samples: Samples) -> np.ndarray:
    """The usable rows of each target, and last those that have every target."""
    of_part = partial(_counts, samples.schema.n_outputs)
    return np.asarray(reduced(samples, of_part, partial(np.sum, axis=0), "Counting targets"))


def _counts(n_outputs: int, part: Part) -> np.ndarray:
    counts = np.zeros(n_outputs + 1, np.int64)
    for block in small_blocks(part):
        is_known = np.isfinite(block.outputs) & have_all_but_targets(block)
        counts += np.append(is_known.sum(axis=1), is_known.all(axis=0).sum())
    return counts


def one_target(samples: Samples, options: Options, output: int) -> tuple[Samples, Options]:
    schema, own = samples.schema, slice(output, output + 1)
    schema = replace(
        schema,
        n_outputs=1,
        output_names=schema.output_labels[own],
        output_units=schema.output_units[own],
    )
    each = {name: getattr(options, name) for name in ("smoothing", "tolerance", "limits")}
    each = {name: values[..., own] for name, values in each.items() if values is not None}
    if options.checkpoint is not None:
        each["checkpoint"] = f"{options.checkpoint}".rstrip("/") + f"/target-{output}"
    return MappedSamples(samples, partial(_with_only, own), output, schema), replace(
        options, **each
    )


def _with_only(outputs: slice, block: Block) -> Block:
    return replace(block, outputs=block.outputs[outputs])
