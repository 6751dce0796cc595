"""Figure 9: the transformer against a network trained by Adam for 100 epochs."""

from examples.paper.curves import against_training
from examples.paper.result import Result, verdict


def run(small):
    figure, errors = against_training(100, range(1 if small else 3))
    wins = all(error["transformer"] < error["mlp"] / 2 for error in errors.values())
    claim = "Figure 9: the transformer beats 100 epochs of Adam"
    return Result(figure, errors, {claim: verdict(wins)})
