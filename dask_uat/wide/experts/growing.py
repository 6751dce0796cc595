"""One member's layers in one region, each fitted to what the last ones left."""

from dataclasses import dataclass, replace

import numpy as np
from numpy import float32

from dask_uat.wide.chance import by_unit
from dask_uat.wide.embedding.embedding import Embedding, mixes
from dask_uat.wide.experts.features import FEATURES
from dask_uat.wide.experts.layer import Design, Layer, Lesson, fit_layer
from dask_uat.wide.experts.pairs import best_pair

MOST_LAYERS = 12
ROWS_PER_KEY = 400
#: Of the points and of the hidden units. A layer that sees only a pair looks five times as finely.
_SPREADS, _PAIR_SPREADS = (0.8, 1.5), (4.0, 0.5)
#: A kind of layer is tried again while it takes this share off the held-out squared error.
_WORTH_A_LAYER = 0.01
#: A layer's ridge shrinks it, so a little more than all of it may be best.
_LONGEST_STEP = 1.2


@dataclass(frozen=True)
class Plan:
    #: The keys of each layer; None to add layers while they gain.
    n_keys: tuple[int, ...] | None = None
    n_features: int = FEATURES


@dataclass(frozen=True, eq=False)
class Growth:
    layers: tuple[Layer, ...]
    #: The held-out rows' weighted squared errors, summed: before any layer, and after each.
    squares: np.ndarray
    #: At the held-out rows: what the layers add, and what is left.
    added: np.ndarray
    residuals: np.ndarray


def grow(
    embedding: Embedding, rows: np.ndarray, n_fitted: int, plan: Plan, seed: int, device: str
) -> Growth:
    """From coded rows that are shuffled, with the held-out ones last.

    The first layer has one key. Each later one sees all directions or only a pair of channels,
    whichever kind gained more when it was last tried.
    """
    mix = mixes(len(rows), rows["targets"].shape[1], np.random.default_rng(seed))
    seen = embedding.see(rows["places"], mix)
    lesson = Lesson(seen.inputs, seen.hidden, seen.slopes, rows["weight"].copy(), n_fitted)
    residuals, weights = rows["targets"] - seen.outputs, lesson.weights[n_fitted:].astype(float)
    units = rows["unit"][n_fitted:]
    before = residuals[n_fitted:].copy()
    layers, squares = [], [weights @ before**2]
    is_automatic, gains = plan.n_keys is None, {"all": np.inf, "pair": np.inf}
    # Where the embedding found only noise, a layer needs strong evidence.
    n_sigmas = 1 if embedding.steepest else 3
    for number, n_keys in enumerate(_keys(plan, n_fitted)):
        design, kind = Design(embedding.view, n_keys, plan.n_features, _SPREADS), "all"
        if gains["pair"] > gains["all"]:
            pair, promise = best_pair(lesson, residuals)
            gains["pair"] = promise if np.isinf(gains["pair"]) else gains["pair"]
            if gains["pair"] > max(gains["all"], _WORTH_A_LAYER):
                design, kind = replace(design, view=pair, spreads=_PAIR_SPREADS), "pair"
        if is_automatic and gains[kind] < _WORTH_A_LAYER:
            break
        layer, added = fit_layer(lesson, residuals, design, seed, number, device)
        step = _step(added[n_fitted:], residuals[n_fitted:], weights, units, n_sigmas)
        residuals -= step * added
        left = weights @ residuals[n_fitted:] ** 2
        if number:
            gains[kind] = 1 - left.sum() / squares[-1].sum() if step.any() else 0.0
        if step.any() or not is_automatic:
            layers.append(replace(layer, readouts=layer.readouts * step[:, None]))
            squares.append(left)
    after = residuals[n_fitted:]
    return Growth(tuple(layers), np.array(squares), before - after, after)


def _keys(plan: Plan, n_fitted: int) -> list[int]:
    automatic = (1, *[n_fitted // ROWS_PER_KEY + 1] * (MOST_LAYERS - 1))
    wanted = automatic if plan.n_keys is None else plan.n_keys
    return [min(n_keys, n_fitted) for n_keys in wanted if n_fitted]


def _step(
    added: np.ndarray,
    residuals: np.ndarray,
    weights: np.ndarray,
    units: np.ndarray,
    n_sigmas: float,
) -> np.ndarray:
    """For each output, how much of a layer the held-out rows bear out, less its chance part."""
    products = by_unit(weights[:, None] * added * residuals, units)
    total, size = products.sum(axis=0), weights @ added**2
    sure = total - n_sigmas**2 * np.sum(products**2, axis=0) / np.where(total > 0, total, np.inf)
    return np.clip(sure / (size + 1e-300), 0, _LONGEST_STEP).astype(float32)
