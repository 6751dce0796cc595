"""Describe a saved model or table."""

from typing import Any

import click

from dask_uat.command import options
from dask_uat.command.reading import load_saved
from dask_uat.command.reporting import counted, plain, print_json, print_lines, readable
from dask_uat.command.values import NUMBERS


@click.command()
@click.argument("path", metavar="MODEL")
@click.option(
    "--lipschitz", type=NUMBERS, help="The field's steepest slope; adds the worst-case bound."
)
@click.option(
    "--sigma", type=NUMBERS, help="The noise's standard deviation. [default: an estimate]"
)
@options.delta
@options.as_json
@options.storage
def info(path: str, as_json: bool, storage: dict[str, Any], **assumed: Any) -> None:
    """Describe a model or a table.

    For a model, this shows the settings, which of them were automatic, and the estimated error.
    """
    wants_bound = assumed["lipschitz"] is not None
    if assumed["sigma"] is not None and not wants_bound:
        raise click.UsageError("--sigma is for the error bound, which also needs --lipschitz.")
    from dask_uat.cubes import CubeTable

    saved = load_saved(path, storage)
    if isinstance(saved, CubeTable):
        if wants_bound:
            raise ValueError(f"{path} is a table, which has no error bound. Fit a model to it.")
        facts = {"kind": "table", **_table_facts(saved), "q": saved.q}
    else:
        facts = _model_facts(saved)
        if wants_bound:
            facts["error_bound"] = _bound_facts(saved, assumed)
    if as_json:
        print_json(facts)
    else:
        print_lines(_lines(plain(facts)))


def table_summary(table: Any) -> str:
    return (
        f"{counted(table.n_samples, 'sample')} in {counted(len(table), 'cube')} "
        f"of {_shape(plain(table.q))}"
    )


def model_summary(model: Any, with_error: bool = True) -> str:
    error = model.diagnostics_["estimated_error"] if with_error else None
    return (
        f"{counted(model.table_.n_samples, 'sample')}, q = {_shape(plain(model.q_))}, "
        f"{counted(int(model.n_clusters_), 'class', 'classes')}"
        + ("" if error is None else f", estimated error {readable(error)}")
    )


def _table_facts(table: Any) -> dict[str, Any]:
    import numpy as np

    from dask_uat.samples.times import to_dates

    schema = table.schema
    bounds = [
        np.datetime_as_string(to_dates(ends), unit="auto") if axis in schema.time_inputs else ends
        for axis, ends in enumerate(table.bounds)
    ]
    return {
        "inputs": schema.input_labels,
        "outputs": schema.output_labels,
        "bounds": bounds,
        "n_samples": table.n_samples,
        "dropped": table.dropped,
        "n_cubes": len(table),
    }


def _model_facts(model: Any) -> dict[str, Any]:
    settings = model.get_params()
    diagnostics = dict(model.diagnostics_)
    return {
        "kind": "model",
        **_table_facts(model.table_),
        "q": model.q_,
        "smoothing": model.smoothing_,
        "eps": model.eps_,
        "width": model.width_,
        **{name: settings[name] for name in ("method", "codes", "random_state")},
        "n_keys": len(model.labels_),
        "n_clusters": model.n_clusters_,
        "automatic": diagnostics.pop("automatic"),
        "estimated_error": diagnostics.pop("estimated_error"),
        "diagnostics": diagnostics,
    }


def _bound_facts(model: Any, assumed: dict[str, Any]) -> dict[str, Any]:
    return {"bound": model.error_bound(**assumed), **assumed}


def _lines(facts: dict[str, Any]) -> dict[str, Any]:
    def setting(name: str, text: str) -> str:
        return text + (" (automatic)" if name in facts.get("automatic", ()) else "")

    dropped = facts["dropped"]
    lines = {
        "kind": facts["kind"],
        "inputs": facts["inputs"],
        "outputs": facts["outputs"],
        "bounds": [" to ".join(map(_coordinate, ends)) for ends in facts["bounds"]],
        "samples": f"{facts['n_samples']:,} used; dropped {dropped['missing']:,} missing and "
        f"{dropped['outside']:,} outside",
        "q": setting("q", _shape(facts["q"])),
        "distinct points" if facts["q"] is None else "occupied cubes": facts["n_cubes"],
    }
    if facts["kind"] == "table":
        return lines
    lines |= {name: setting(name, readable(facts[name])) for name in ("smoothing", "eps", "width")}
    lines |= {
        "keys": facts["n_keys"],
        "classes": facts["n_clusters"],
        "network": f"{facts['method']}, {facts['codes']} codes, seed {facts['random_state']}",
        "condition": facts["diagnostics"]["condition"],
        "residual": facts["diagnostics"]["residual"],
    }
    if facts["estimated_error"] is not None:
        lines["estimated error"] = (
            f"{readable(facts['estimated_error'])} (leave-one-out RMSE, noise included)"
        )
    if bound := facts.get("error_bound"):
        noise = "estimated" if bound["sigma"] is None else readable(bound["sigma"])
        lines["error bound"] = (
            f"{readable(bound['bound'])} in every occupied cube, with probability "
            f"{1 - bound['delta']:.12g} (lipschitz {readable(bound['lipschitz'])}; sigma {noise})"
        )
    return lines


def _shape(q: list[int] | None) -> str:
    return "none" if q is None else " x ".join(map(str, q))


def _coordinate(value: float | str) -> str:
    return value if isinstance(value, str) else f"{value:.10g}"
