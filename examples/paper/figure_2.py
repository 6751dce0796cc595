"""Figure 2: a photograph coarsened into superpixels repeats its grey levels."""

import numpy as np
from matplotlib import cbook
from PIL import Image

from dask_uat import denoise
from dask_uat.symmetry import count_classes
from examples.paper.result import Result, panels, verdict
from examples.paper.trials import centers

SCALES = (2, 4, 32, 64)
LEVELS = 10
SIDE = 512


def run(small):
    with cbook.get_sample_data("grace_hopper.jpg") as file:
        photograph = np.asarray(Image.open(file).convert("L"))[:SIDE, :SIDE] / 255
    figure, axes = panels(len(SCALES) + 1, height=2.6)
    counts = []
    for q, axis in zip(SCALES, axes, strict=False):
        table = denoise(centers(SIDE, 2), photograph.ravel(), q=q, bounds=[(0, 1)] * 2)
        coarse = np.floor(table.mean * LEVELS) / LEVELS
        counts.append(count_classes(denoise(table.centers, coarse, q=q), eps=1 / LEVELS))
        axis.imshow(coarse.reshape(q, q), cmap="gray", vmin=0, vmax=1, interpolation="nearest")
        axis.set(title=f"q² = {q * q:,}, κ = {counts[-1]}", xticks=[], yticks=[])
    axes[-1].imshow(photograph, cmap="gray", vmin=0, vmax=1)
    axes[-1].set(title="original", xticks=[], yticks=[])
    repeats = counts[-1] / SCALES[-1] ** 2 < 0.01 and max(counts) <= LEVELS + 1
    verdicts = {"Figure 2: a coarsened image repeats its values": verdict(repeats)}
    return Result(figure, {"q": SCALES, "classes": counts}, verdicts)
