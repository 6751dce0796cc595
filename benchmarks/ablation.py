"""Switch each of the surface's rules off in turn, and score it on the surveys and the hard cases.

Run as ``python -m benchmarks.ablation [RULE ...] [--most-rows 1e5]``, with DASK_UAT_DATA naming the
folder of sample data. A rule earns its place by 1% over all surveys, by mending a kind of case, or
by the time that it saves. Figures are ratios, so above 1 the rule helps.
"""

import argparse
from unittest.mock import patch

import pandas as pd
from scipy.stats import gmean

from benchmarks.releases import every_task, scores
from dask_uat.surface import tuning

NEVER = 1e12
#: Each rule's constant, and the value that switches it off.
RULES = {
    "CHANCE_COPIES": NEVER,
    "PLANE_LEAVES": 0.0,
    "FINER_SHARE": 1e-6,
    "COEFFICIENT_GAIN": 1.0,
    "VARIETY": 0.0,
    "LEAST_SHARE": 1e-6,
    "CROWD": NEVER,
    "NOISE_DOUBT": 1.0,
    "NOISE_WINDOWS": 0,
    "GAP_SHARE": 0.0,
    "MOST_FOLDS": 1,
    "LESSER_SMOOTHINGS": (),
    "USUAL_LOGIT": (0.0, 0.0),
    "TEMPERING": 0.0,
    "GIVING_WAY": (-2.0, -1.0),
    "BETWEEN_LINES": 1.0,
    "UNVALIDATED": 1.001,
    "RETURN_POWER": 1,
    "RESERVED_IF_POOLED": 0.0,
    "THINNED_SETS": 0,
    "DOUBT": 0.0,
    "MOST_TURN": 1e-3,
    "MOST_VARIANCE": NEVER,
    "VARIOGRAM_DEGREES": 1e6,
    "PRIOR_DEGREES": 1e4,
    "PIN_REACH": 0,
    "BEND_GAIN": 0.0,
    "CUBES_TO_TELL": 0,
}


def table_of(tasks):
    return pd.DataFrame({name: scores(task) for name, task in tasks.items()}).T


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("rules", nargs="*", help="By default, all.")
    parser.add_argument("--most-rows", type=float, default=NEVER, help="Leave larger tasks out.")
    arguments = parser.parse_args()
    tasks = {name: make() for name, make in every_task().items()}
    tasks = {name: task for name, task in tasks.items() if len(task.y) <= arguments.most_rows}
    surveys, usual = [name for name in tasks if tasks[name].is_survey], table_of(tasks)
    for rule in arguments.rules or RULES:
        with patch.object(tuning, rule, RULES[rule]):
            table = table_of(tasks)
        ratios = (table / usual)[["RMSE", "CRPS", "seconds"]]
        means = ", ".join(f"{key} {gmean(ratios[key][surveys]):.3f}" for key in ratios)
        worst = ratios[["RMSE", "CRPS"]].max(axis=1).nlargest(2)
        print(
            f"{rule:20}{means}; within two errors {table['within two'][surveys].min():.0%} or "
            f"more; worst: {', '.join(f'{name} {ratio:.2f}' for name, ratio in worst.items())}",
            flush=True,
        )


if __name__ == "__main__":
    main()
