"""Describe a saved model or table."""

from typing import Any

import click

from dask_uat.command import options
from dask_uat.command.locations import saved_header
from dask_uat.command.reading import load_saved
from dask_uat.command.reporting import plain, print_json, print_lines
from dask_uat.command.summaries import page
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

    For a model, this shows the samples' noise, the model's error, the settings, and which of them
    were automatic.
    """
    wants_bound = assumed["lipschitz"] is not None
    if assumed["sigma"] is not None and not wants_bound:
        raise click.UsageError("--sigma is for the error bound, which also needs --lipschitz.")
    header = saved_header(path, storage)
    facts, saved = None if header is None else header.summary, None
    if not facts:
        # Stores of version 1 hold no summary, and loading says what is wrong with anything else.
        saved = load_saved(path, storage)
        facts = saved.summary()
    if wants_bound:
        if facts["kind"] == "table":
            raise ValueError(f"{path} is a table, which has no error bound. Fit a model to it.")
        if facts["kind"] == "network":
            raise ValueError(f"{path} is a network, which has no worst-case bound. Use its std.")
        bound = (saved or load_saved(path, storage)).error_bound(**assumed)
        facts = {**facts, "error_bound": {"bound": bound, **assumed}}
    if as_json:
        print_json(_table_json(facts) if facts["kind"] == "table" else facts)
    else:
        print_lines(page(plain(facts)))


def _table_json(facts: dict[str, Any]) -> dict[str, Any]:
    """Programs compare a plain table's keys whole, so it gains none that would say nothing new."""
    optional = ("statistics", "crs", "input_units", "output_units", "periods")
    idle = {"spacing", *(key for key in optional if not any(facts.get(key) or ()))}
    return {key: value for key, value in facts.items() if key not in idle}
