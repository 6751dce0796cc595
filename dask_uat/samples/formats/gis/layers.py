"""A file of several layers or sheets, of which the names that are asked for choose one."""

from collections.abc import Mapping, Sequence
from contextlib import nullcontext, suppress
from dataclasses import replace

from dask_uat.samples.errors import UnreadableError
from dask_uat.samples.selection import Selection, Source, fold, listed
from dask_uat.samples.stored import StoredSamples


class LayeredSource(Source):
    """``soundings/depth`` is the column ``depth`` of the layer ``soundings``."""

    def __init__(self, label: str, layers: Mapping[str, Source]) -> None:
        if not layers:
            raise ValueError(f"{label} is empty.")
        self.label, self._layers = label, layers

    def columns(self) -> list[str]:
        paths = {name: f"{name}/" * (len(self._layers) > 1) for name in self._layers}
        return [
            paths[n] + column for n, layer in self._layers.items() for column in layer.columns()
        ]

    def has(self, name: str) -> bool:
        return any(self._has(layer, name) for layer in self._layers)

    def _has(self, layer: str, name: str) -> bool:
        # A header_line that suits one sheet may be past the end of another.
        with suppress(UnreadableError) if len(self._layers) > 1 else nullcontext():
            return self._layers[layer].has(_within(layer, name))
        return False

    def row_columns(self, selection: Selection) -> Sequence[str]:
        name = self._choose(selection.all)
        return self._layers[name].row_columns(_selection_within(name, selection))

    def complete(self, selection: Selection) -> Selection:
        if not selection.all and len(self._layers) > 1:
            return selection
        return self._layers[self._choose(selection.all)].complete(selection)

    def select(self, selection: Selection) -> StoredSamples:
        return self._select(self._choose(selection.all), selection)

    def select_queries(
        self, selection: Selection, names: Sequence[str] | None
    ) -> StoredSamples | None:
        if not (inputs := tuple(names or self.complete(selection).inputs)):
            return None
        # The target, though it is not read, may be what tells the layer.
        layer = self._choose((*inputs, *selection.all))
        return self._select(layer, replace(selection.for_queries(), inputs=inputs))

    def _select(self, name: str, selection: Selection) -> StoredSamples:
        samples = self._layers[name].select(_selection_within(name, selection))
        self.crs_problem = self._layers[name].crs_problem
        return samples

    def _choose(self, names: Sequence[str]) -> str:
        """The layer that has them all or, for its own message, the one that has the most."""
        if len(self._layers) == 1:
            return next(iter(self._layers))
        spelt_out = [each for each in self._layers if any(_within(each, n) != n for n in names)]
        counts = {
            each: sum(self._has(each, name) for name in names) for each in spelt_out or self._layers
        }
        full = [each for each, count in counts.items() if count == len(names)]
        if len(full) > 1:
            raise ValueError(
                f"{self.label} has {listed(names)} in several layers or sheets: {listed(full)}. "
                f"Choose one by putting it before a name, as in '{full[0]}/{names[-1]}'."
            )
        return max(counts, key=counts.__getitem__)


def _selection_within(layer: str, selection: Selection) -> Selection:
    own = selection.like([_within(layer, name) for name in selection.all])
    quoted, textual = (frozenset(_within(layer, n) for n in ns) for ns in (own.quoted, own.textual))
    return replace(own, quoted=quoted, textual=textual)


def _within(layer: str, name: str) -> str:
    start, rest = name[: len(layer) + 1], name[len(layer) + 1 :]
    return rest if fold(start) == fold(f"{layer}/") else name
