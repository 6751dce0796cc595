"""Figure 10: the transformer against a network trained by Adam for 1,000 epochs."""

from examples.paper.curves import against_training
from examples.paper.result import Result, verdict


def run(small):
    figure, errors = against_training(200 if small else 1000, range(1 if small else 3))
    matches = all(error["transformer"] < 1.25 * error["mlp"] for error in errors.values())
    claim = "Figure 10: the transformer almost matches full training"
    return Result(figure, errors, {claim: verdict(matches)})
