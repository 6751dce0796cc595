import dask
import dask.bag
import pytest

from dask_uat.runtime.reduction import merge_stage, merge_tree, tree_reduce


@pytest.mark.parametrize("n_items", [1, 2, 17, 130])
def test_every_item_is_merged_once_and_in_order(n_items):
    def join_few(texts):
        assert len(texts) <= 3
        return "".join(texts)

    texts = [f"{number}," for number in range(n_items)]
    lazy = tree_reduce([dask.delayed(text) for text in texts], join_few, 3)
    bag = merge_tree(dask.bag.from_sequence(texts, partition_size=1), "".join)
    assert dask.compute(lazy, bag, scheduler="sync") == ("".join(texts), ["".join(texts)])


def test_shards_stay_apart():
    bag = merge_stage(dask.bag.from_sequence("aAbBcC", partition_size=1), 2, "".join)
    assert bag.compute(scheduler="sync") == ["abc", "ABC"]
