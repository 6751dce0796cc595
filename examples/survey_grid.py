"""From a survey along flight lines to a smooth NetCDF grid and its errors, with no settings.

    python examples/survey_grid.py [SURVEY --inputs LON LAT --target NAME] [--out DIR]

SURVEY is any file that ``open_samples`` reads. Without one, it makes up a magnetic survey.
"""

import argparse
from pathlib import Path

import numpy as np
import pandas as pd

from dask_uat import SurfaceRegressor, open_samples
from dask_uat.export import plot_model, write_grid


def make_survey(path):
    """Sixty lines over three buried bodies, with a corner that was not flown."""
    random = np.random.default_rng(0)
    east = random.random(150_000)
    north = random.integers(60, size=len(east)) / 59 + 0.004 * np.sin(40 * east)
    anomaly = random.normal(0, 15, len(east))
    for x, y, depth, strength in [
        (0.3, 0.6, 0.1, 900),
        (0.7, 0.3, 0.15, -600),
        (0.5, 0.2, 0.07, 500),
    ]:
        u, v = (east - x) / depth, (north - y) / depth
        anomaly += strength * (1 + 3 * v) / (1 + u**2 + v**2) ** 1.5
    survey = {"longitude": 140.5 + east / 3, "latitude": -22.1 + north / 3, "anomaly_nt": anomaly}
    pd.DataFrame(survey)[east + north < 1.65].to_parquet(path, index=False)


parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
parser.add_argument("survey", nargs="?", help="a file, folder, glob or URL")
parser.add_argument("--inputs", nargs=2, default=["longitude", "latitude"])
parser.add_argument("--target", default="anomaly_nt")
parser.add_argument("--out", type=Path, default=Path("survey-grid"))
parser.add_argument("--overwrite", action="store_true")
arguments = parser.parse_args()
out, overwrite = arguments.out, arguments.overwrite
if any(out.glob("*")) and not overwrite:
    parser.error(f"{out} is not empty. Choose another --out, or give --overwrite.")
out.mkdir(parents=True, exist_ok=True)
if arguments.survey is None:
    arguments.survey = out / "made-up.parquet"
    make_survey(arguments.survey)

samples = open_samples(arguments.survey, inputs=arguments.inputs, target=arguments.target)
model = SurfaceRegressor().fit(samples)

# Fill between the lines, but not farther from them than 2% of the survey's extent.
reach = 0.02 * np.ptp(model.bounds_, axis=1)
write_grid(model, out / "survey.nc", max_distance=reach, overwrite=overwrite)
plot_model(model, out / "survey.png", max_distance=reach, overwrite=overwrite)
figures = {name: model.diagnostics_[name][0] for name in ("noise", "error", "gap_error")}
print(f"the samples' own noise: {figures['noise']:.3g}")
print(f"RMSE at held-out samples, noise included: {figures['error']:.3g}")
print(f"the same in gaps: {figures['gap_error']:.3g}")
print(f"wrote {out / 'survey.nc'} and {out / 'survey.png'}")
