"""The two curves of Figures 8 to 10, and the models that are fitted to them."""

import warnings

import numpy as np
from sklearn.exceptions import ConvergenceWarning
from sklearn.neural_network import MLPRegressor
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from threadpoolctl import threadpool_limits

from examples.paper.result import panels
from examples.paper.trials import centers, fit_paper, noisy_samples

WIDTH = 64
GRID = centers(2000, 1)


def chirp(X):
    return np.sin(60 * X[:, 0] ** 2)


def spikes(X):
    return 1 - 2 * np.abs(np.sin(8 * np.pi * X[:, 0])) ** 0.5


CURVES = {"chirp": chirp, "spikes": spikes}


def samples(curve, seed):
    return noisy_samples(curve, 2000, 1, sigma=0.1, seed=seed)


def rmse(model, curve):
    return np.sqrt(np.mean((model.predict(GRID) - curve(GRID)) ** 2))


def transformer(curve, seed):
    return fit_paper(*samples(curve, seed), q=200, eps=0.2, random_state=seed)


def trained_network(curve, seed, epochs):
    network = MLPRegressor(
        hidden_layer_sizes=(WIDTH, WIDTH),
        alpha=0,
        learning_rate_init=3e-3,
        batch_size=100,
        max_iter=epochs,
        n_iter_no_change=epochs,
        random_state=seed,
    )
    with warnings.catch_warnings(), threadpool_limits(1):
        # Stopping after a set number of epochs is the experiment.
        warnings.simplefilter("ignore", ConvergenceWarning)
        return make_pipeline(StandardScaler(), network).fit(*samples(curve, seed))


def draw(axis, name, models):
    axis.plot(GRID, CURVES[name](GRID), color="0.8", linewidth=4)
    for label, model in models.items():
        axis.plot(GRID, model.predict(GRID), linewidth=1, label=label)
    axis.set(title=f"{name} (truth in grey)", xlabel="x", ylim=(-1.3, 1.7))


def against_training(epochs, seeds):
    """A figure of the first seed, and each curve's median RMSE for both models."""
    figure, axes = panels(2)
    errors = {}
    for (name, curve), axis in zip(CURVES.items(), axes, strict=True):
        ours = [transformer(curve, seed) for seed in seeds]
        trained = [trained_network(curve, seed, epochs) for seed in seeds]
        draw(axis, name, {"transformer": ours[0], f"MLP, {epochs:,} epochs": trained[0]})
        errors[name] = {
            "transformer": np.median([rmse(model, curve) for model in ours]),
            "mlp": np.median([rmse(model, curve) for model in trained]),
        }
    return figure, errors
