"""Every number that steers the automatic choice, with its reason."""

from dataclasses import dataclass

from dask_uat.runtime import settings


@dataclass(frozen=True)
class Thresholds:
    # How large a choice may be.

    #: Keys times outputs. A fit holds about a dozen arrays of that size, so this is under 1 GiB.
    most_values: int = 2**23
    #: More keys than this for each sample only redraw the same few values...
    keys_per_sample: int = 64
    #: ...but so many cost nothing, and make a small job's steps finer.
    keys_at_least: int = 2**16
    #: A job earns more than this many keys only by its size. A survey with little noise needs about
    #: six for each sample to fill the strips beside its lines.
    keys_of_small_job: int = 2**22
    keys_per_sample_of_large_job: int = 7
    #: A given grid may have this many keys for each occupied cube, so that it can be smoothed.
    keys_per_given_cube: int = 4
    #: Past this many keys, and past one for each sample, a model is slow to fit, save and load...
    free_keys: int = 2**21
    #: ...so a finer grid must lower the squared leave-one-out error by 2%, its root by 1%.
    worth_more_keys: float = 0.02
    #: A nearly empty grid is slow to export and to search, so each doubling past these sizes must
    #: lower the squared error by this share of the part that is the surface's own, not the noise's.
    cost_of_doubling: float = 0.015
    free_cells: int = 2**20
    free_cells_per_sample: int = 8

    # The fine table, of which every candidate is a coarsening.

    #: Up to this many samples, sorting a cube for each takes about a second.
    few_samples: int = 2**22
    #: More are first binned on 2 to this power of cubes, which stay in the cache; from three inputs
    #: on, each axis would then have too few.
    first_bits: int = 18
    first_bits_from_three_inputs: int = 21
    #: Each is another pass over the samples.
    most_refinements: int = 2
    #: Samples that crowd into fewer cubes than this need finer ones before anything can be chosen.
    few_cubes: int = 2**10

    # The steps of the search.

    #: Losses this close tie, so that rounding never decides.
    tie: float = 1e-9
    #: Halving the cubes at one bandwidth must remove this share of the surface's own variance...
    worth_refining: float = 0.07
    #: ...or this share on a grid so tiny that more cubes cost nothing.
    worth_refining_tiny: float = 0.01
    tiny_grid: int = 2**18
    #: Under a bandwidth of this many cubes, the steps between cubes add almost no error.
    widest_refined: float = 8
    #: Past this many cubes, only an axis whose bandwidth is about one cube repays refining.
    small_grid: int = 2**21
    widest_refined_on_large: float = 1.2

    # The cost of scoring.

    #: Lone samples whose neighbour is searched for, with two inputs, and at least with many. The
    #: rest are taken to be like them.
    most_searches: int = 2**14
    searches_at_least: int = 2**8
    #: Candidates scored at once. Each holds its own copy of the smoothed table.
    most_threads: int = 4
    #: Coarsened tables kept for later candidates, each of which looks through them all.
    most_tables: int = 128

    def useful_keys(self, n_samples: int) -> int:
        few = min(self.keys_per_sample * n_samples, self.keys_of_small_job)
        return max(self.keys_at_least, few, self.keys_per_sample_of_large_job * n_samples)

    def budget(self, n_outputs: int) -> int:
        """The most keys of a choice, and the most cubes of the tables that it is made from."""
        return min(max(1, self.most_values // n_outputs), settings.max_cubes())


THRESHOLDS = Thresholds()
