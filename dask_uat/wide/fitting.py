"""The stages of a fit, in order."""

from dataclasses import replace
from typing import Any

import numpy as np

from dask_uat.network.backend.placement import require_device
from dask_uat.runtime.blas import blas_threads
from dask_uat.runtime.heap import trim_heap
from dask_uat.runtime.warning import warn
from dask_uat.samples import Samples, Schema
from dask_uat.wide.coding import Coding
from dask_uat.wide.dealing import Coder
from dask_uat.wide.describing import error_facts, influences_of, sample_facts
from dask_uat.wide.embedding.channels import channels_for
from dask_uat.wide.embedding.embedding import Learnt, learn
from dask_uat.wide.errors import Errors
from dask_uat.wide.fitted import Fitted, Head
from dask_uat.wide.folds import Folds
from dask_uat.wide.reach import Reach
from dask_uat.wide.resuming import Stash
from dask_uat.wide.rows import Rows
from dask_uat.wide.survey import Reading, survey
from dask_uat.wide.weighing import Weighing
from dask_uat.wide.widening import widen
from dask_uat.wide.widths import require_usable

MOST_INPUTS = 1024
#: Once the sample is coded, only this many of its rows are kept as they came.
_REACH_ROWS = 2**15
_FEWEST_FOR_ERRORS = 20
#: The rows that set the channels' first scale.
_SCALING_ROWS = 2**16


def fit(
    samples: Samples, order: list[int], width: int | None, device: str, seed: int, checkpoint: Any
) -> Fitted:
    """``order`` has the positions of the inputs and covariates, as the user gave them."""
    schema = samples.schema
    is_class = np.array([False] * schema.n_inputs + [k == "text" for k in schema.covariate_kinds])
    if len(is_class) > MOST_INPUTS:
        raise ValueError(
            f"There are {len(is_class):,} inputs, but at most {MOST_INPUTS:,} can be used. Leave "
            "some out, or fit their first principal components."
        )
    require_usable(width, samples.n_rows)
    require_device(device)
    reading = Reading.of(samples, seed)
    stash = Stash.open(checkpoint, samples, reading.runs, seed)
    found = survey(reading, stash)
    n_rows = found.tally.usable
    require_usable(width, n_rows)

    # Threads take whole networks and regions, so a product that split itself would only wait.
    with blas_threads(1):
        weighing = Weighing.of(found.sample.weights)
        coding = Coding.of(
            replace(found.sample, weights=weighing(found.sample.weights)),
            found.input_ends,
            is_class,
        )
        _warn_of_idle_classes(schema, coding, found.sample)
        folds = Folds.of(found.sample, coding.numbers, n_rows, seed)
        if n_rows < _FEWEST_FOR_ERRORS:
            warn(
                f"There are only {n_rows} samples. With fewer than {_FEWEST_FOR_ERRORS}, std and "
                "interval may be far too small."
            )
        coder = Coder(coding, folds, weighing)
        sample = coder(found.sample).take(np.argsort(found.sample.turns))
        found = replace(found, sample=found.sample.first(_REACH_ROWS))
        trim_heap()
        places = np.ascontiguousarray(sample["places"][:_SCALING_ROWS])
        channels = channels_for(coding.warp_knots, coding.n_classes, places)
        learnt = stash.once(
            Learnt, "embedding", lambda: learn(channels, sample, folds.n_members, n_rows, seed)
        )
        members = learnt.members
        trim_heap()
        widened = widen(found, coder, sample, members, width, device, stash.within(f"{width}"))

        held_out = [report.held_out for report in widened.reports]
        errors = Errors.of(learnt, held_out, n_rows, seed)
        influences = influences_of(members, coding.owners, places)
        reach = Reach.of(coding, members[0], found.sample.inputs, len(sample), influences)
        own = errors(places[: _SCALING_ROWS // 8])[0].mean(axis=0)

    head = Head(coding, members, widened.regions, errors, reach, found.target_ends)
    labels, shares = [*schema.input_labels, *schema.covariate_names], influences[order] + 1e-30
    facts = sample_facts(schema, found) | error_facts(widened.reports, own, coding.scales)
    facts |= {
        "order": order,
        "columns": [labels[at] for at in order],
        "importances": (shares / shares.sum()).tolist(),
        "n_members": len(members),
        "n_regions": len(widened.regions),
        "automatic": ["width"] * (width is None),
        "random_state": seed,
    }
    return Fitted.of(schema, head, widened.parts, facts)


def _warn_of_idle_classes(schema: Schema, coding: Coding, sample: Rows) -> None:
    """Numbers or dates that came as text would otherwise be passed over in silence."""
    for at, known in zip(coding.classes, coding.known, strict=True):
        given = sample.inputs[at][~np.isnan(sample.inputs[at])]
        if 2 * np.count_nonzero(np.isin(given, known)) < len(given):
            warn(
                f"The input {schema.covariate_names[at - schema.n_inputs]!r} is taken for a class, "
                "but most rows have a value that too few others share, so little is learnt from "
                "it. If it holds numbers or dates, convert it. If it names rows, leave it out."
            )
