import pytest

from dask_uat.wide import errors, folds
from dask_uat.wide.embedding import embedding


@pytest.fixture
def quick(monkeypatch):
    """Fewer steps and members, where the last of the accuracy is not what is tested."""
    monkeypatch.setattr(embedding, "_FIRST_ROUND", 160)
    monkeypatch.setattr(folds, "_MEMBERS", {50_000: 2})
    monkeypatch.setattr(errors, "_STEPS", 16)
