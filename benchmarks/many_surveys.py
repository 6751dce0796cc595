"""Twenty surveys of a hundred to a million samples, held out singly, by line, or in holes."""

from dataclasses import dataclass, replace
from functools import partial

import numpy as np
import pandas as pd

from benchmarks.surface_tasks import N_TEST, held_out, kilometres

_LONLAT, _MAGNETIC = ("longitude", "latitude"), "total_field_anomaly_nt"


@dataclass(frozen=True)
class Survey:
    file: str
    inputs: tuple[str, ...]
    target: str
    #: Every ``step``-th value of this column is held out; with no step, the rows it marks False.
    column: str | None = None
    step: int = 0
    #: Or a tenth of the squares of a board with this many along each side.
    squares: int = 0

    def task(self, folder):
        path = folder / self.file
        frame = pd.read_csv(path) if path.suffix == ".csv" else pd.read_parquet(path)
        frame = frame.dropna(subset=[*self.inputs, self.target])
        X = frame[list(self.inputs)].to_numpy(float)
        if self.inputs[0].startswith("lon"):
            X = kilometres(pd.DataFrame(X, columns=_LONLAT))
            X = X - X.mean(axis=0)
        task = held_out(X, frame[self.target].to_numpy(float), self._are_held_out(frame, X))
        some = np.random.default_rng(0).permutation(len(task.truth))[: 2 * N_TEST]
        return replace(task, queries=task.queries[some], truth=task.truth[some])

    def _are_held_out(self, frame, X):
        random = np.random.default_rng(0)
        if self.step:
            return frame[self.column].isin(
                np.unique(frame[self.column])[self.step // 2 :: self.step]
            )
        if self.column:
            return ~frame[self.column].astype(bool)
        if self.squares:
            across = (X - X.min(axis=0)) / np.ptp(X, axis=0) * self.squares
            rows, columns = across.astype(int).clip(max=self.squares - 1).T
            return random.random((self.squares, self.squares))[rows, columns] < 0.1
        return np.argsort(random.permutation(len(X))) < min(N_TEST, len(X) // 5)


def many_surveys(folder):
    xy = ("x", "y")
    jura = partial(Survey, "jura.parquet", ("Xloc", "Yloc"), column="given")
    baja = partial(Survey, "baja_bathymetry.parquet", _LONLAT, "bathymetry_m")
    rio = partial(Survey, "rio_magnetic.parquet", _LONLAT, _MAGNETIC)
    osborne = partial(Survey, "osborne_magnetic.parquet", _LONLAT, _MAGNETIC)
    autzen = partial(Survey, "autzen_lidar.parquet", ("x_ft", "y_ft"), "z_ft")
    surveys = {
        "sic97": Survey("sic97.parquet", xy, "rainfall", "given"),
        "walker": Survey("walker.parquet", xy, "V", "given"),
        "jura-cd": jura("Cd"),
        "jura-ni": jura("Ni"),
        "na-rainfall": Survey("na_rainfall.parquet", ("lon", "lat"), "precip"),
        "us-precip": Survey("us_precip.parquet", ("lon", "lat"), "anomaly"),
        "gravity": Survey("southern_africa_gravity.csv", _LONLAT, "gravity_mgal"),
        "glacier": Survey("glacier.parquet", xy, "elevation", "elevation", 5),
        "kilauea": Survey("kilauea_cliffs.parquet", xy, "elevation"),
        "greenland": Survey("greenland_bed.parquet", xy, "bed", "block", 5),
        "baja": baja(),
        "baja-holes": baja(squares=64),
        "rio": rio(),
        "rio-lines": rio("line_number", 10),
        "osborne": osborne(),
        "osborne-lines": osborne("flight_line", 10),
        "autzen": autzen(),
        "autzen-holes": autzen(squares=128),
        "babbitt": Survey("babbitt_holes.parquet", (*xy, "z"), "cu", "hole", 5),
        "pm10": Survey("german_pm10.parquet", (*xy, "day"), "pm10", "station", 5),
    }
    return {name: partial(survey.task, folder) for name, survey in surveys.items()}
