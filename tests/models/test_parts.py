import pickle

import dask
import numpy as np
import pytest
from distributed import Client

from dask_uat import store
from dask_uat.models.parts import LazyParts, secured
from dask_uat.store.packing import pack

VALUES = np.random.default_rng(0).random((5, 1000))


def parts_of_a_closed_client(cluster, memory):
    packed = [pack(store.Record({}, {"values": values})) for values in VALUES]
    with Client(cluster) as client, dask.config.set({"uat.task-memory": memory}):
        holders = secured(client, client.scatter(packed), sum(map(len, packed)))
        return LazyParts(holders, first_array).for_tasks()


def first_array(record, number):
    return record.arrays["values"]


@pytest.mark.parametrize("memory", ["20kB", "1MB"])
def test_parts_outlive_their_cluster(cluster, tmp_path, memory):
    with dask.config.set({"temporary-directory": str(tmp_path / "new")}):
        parts = parts_of_a_closed_client(cluster, memory)
    np.testing.assert_array_equal(list(parts), VALUES)
    np.testing.assert_array_equal(list(pickle.loads(pickle.dumps(parts))), VALUES)
    np.testing.assert_array_equal(parts.to_store("a")["a-3"].load().arrays["values"], VALUES[3])
    assert not list(tmp_path.glob("new/*"))


def test_with_no_room_on_disk_their_loss_is_an_error(cluster, monkeypatch):
    monkeypatch.setattr("dask_uat.models.parts._MOST_OF_DISK", 0)
    with pytest.raises(ValueError, match="This model is lost"):
        parts_of_a_closed_client(cluster, "20kB")[0]
