"""What a pass owes its source: to honour its filter, and to notice that it has changed."""

from dataclasses import dataclass, replace

import numpy as np
import pytest

from dask_uat import denoise, load
from dask_uat.samples import Block, Samples, Schema
from dask_uat.samples.base import Unread

X = np.array([0.1, 0.2, 0.9, np.nan, 5.0, 7.0])
Y = np.array([1.0, 3.0, -9999.0, 1.0, 1.0, 1.0])


@dataclass(frozen=True)
class Filtered(Samples):
    """One block, and 20 rows that its index shows to be filtered and 300 to lie outside."""

    excluded: tuple = (2, 3, 5)
    knows_bounds: bool = False
    schema, weighted, n_pieces, is_filtered = Schema(1, 1), True, 1, True

    def part(self, run):
        return self

    def blocks(self):
        excluded = np.isin(np.arange(6), self.excluded)
        yield Block((X,), (Y,), np.where(excluded, -1.0, 1.0), excluded)
        if self.knows_bounds:
            yield Block((X[:0],), (Y[:0],), X[:0], unread=Unread(filtered=20, outside=300))

    def within(self, bounds):
        return replace(self, knows_bounds=bounds.tolist() == [[0, 1]])

    def count_rows(self, run):
        return None

    def stamps(self, runs):
        return ["same"]

    def queries(self, input_names=None):
        return self


def test_filtered_and_unread_rows_are_counted(tmp_path):
    options = {"q": 1, "bounds": [(0, 1)], "statistics": ["median", "min"]}
    denoise(Filtered(), **options, checkpoint=tmp_path / "ck")
    denoise(Filtered(), **options, checkpoint=tmp_path / "ck").save(tmp_path / "table")
    table = load(tmp_path / "table")
    assert [table[name].item() for name in ("mean", "median", "min")] == [2, 2, 1]
    assert table.dropped == {"missing": 0, "outside": 301, "filtered": 23}
    assert denoise(Filtered(), q=1).bounds.tolist() == [[0.1, 5]]


@pytest.mark.filterwarnings("ignore:.*nodata")
def test_a_filter_that_leaves_out_nothing_or_everything_says_so():
    assert denoise(Filtered(excluded=()), q=1).dropped["filtered"] == 0
    with pytest.raises(ValueError, match="6 are left out by where"):
        denoise(Filtered(excluded=tuple(range(6))), q=1)


@pytest.mark.parametrize("n_same", [1, 2, 3])
def test_a_source_that_changes_during_any_pass_is_an_error(n_same, monkeypatch):
    versions = iter(["old"] * n_same)
    monkeypatch.setattr(Filtered, "version", lambda _: next(versions, "new"))
    with pytest.raises(ValueError, match="changed while it was being read"):
        denoise(Filtered(), q=1, statistics="median")
