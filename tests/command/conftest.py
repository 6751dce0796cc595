import pytest

from tests.export.models import surface, survey


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    """Every test starts in a folder of its own, which is not the workers'."""
    monkeypatch.chdir(tmp_path)
    return tmp_path


@pytest.fixture
def frame(folder):
    """The rows of survey.parquet, beside which model.zarr is a model of them."""
    survey().to_parquet("survey.parquet", row_group_size=1000)
    surface().save("model.zarr")
    return survey()
