"""The constants that decide the numbers of effects, lines, draws and volumes.

They are read at call time. Stated limits, sizes of batches, meshes and solvers' tolerances stand
beside their code.
"""

import math
from statistics import NormalDist

# The regression

#: The earlier rows that a sample is kriged from. The regression's work goes as their square.
CONDITIONING_ROWS = 16
#: The rows of a cube that is drawn from a large survey: enough that most have their neighbours in
#: it. A group or class with fewer keeps them all.
PATCH_ROWS = CONDITIONING_ROWS * CONDITIONING_ROWS
#: Student's degrees of freedom: a few crossings on an anomaly's flank must not level a whole line.
DEGREES = 4
#: The gain in log likelihood that admits a bend, a crossover error or a lasting part.
EVIDENCE = 4.0
#: The share of a distribution at each end that does not count toward its range.
TAIL = 0.01
#: The pieces of a covariate's spline, which have equal numbers of samples.
BEND_PIECES = 10
#: In widths of the map: the side of a cube in which two groups share one crossover error.
CROSSOVER_SIDE = 1 / 32
#: In robust standard deviations: a group that is farther off does not move the datum.
AGREEMENT = 5.0
#: A group this many of them off does not widen an interval, if such groups fit in the two tails.
#: A target this many ranges out is left to the surface's own rule for wild values.
OUTLYING = 10.0
#: Terms that take this share of the degrees of freedom leave the variogram too little noise.
ABSORBED_SHARE = 0.2

# Blunders

#: In standard errors: normal noise passes it in one sample of several thousand.
FAR = 3.5
#: A sample is on a peak if some of its natural neighbours, which average six on a plane...
SUPPORTERS = 6
#: ...are in the same tail of the errors, and off by this share as much as it is...
SUPPORT_ERRORS, SUPPORT_SHARE = -NormalDist().inv_cdf(TAIL), 0.15
#: ...and chance would spare so small a share of the samples in that way.
SPARED_SHARE = 1e-5

# The lasting part

#: Against the semivariance that changes between neighbouring places: what lasts between them, and
#: what a held-out place has of its own, must both be this large.
LASTING_SHARE = 0.02

# Lines

#: A line's knots are as far apart as it is to the samples of one side's neighbourhood, and a
#: height is felt that far. A knot's column reaches one side's half of a patch, at least.
KNOT_SAMPLES, COLUMN_SAMPLES = CONDITIONING_ROWS // 2, PATCH_ROWS // 2
#: A layer has faded by half at a quarter of its radius, which is so many times what it must reach.
LAYER_REACH = 4
#: In widths of the map: a line that stops farther from another, or from the edge, is meant to.
SLIP = 0.01

# How errors are correlated

#: With no noise, an error is still common to the area of this many samples, and to this multiple
#: of the area that is empty. Both are as known fields bear out: see ``benchmarks/proof.py``.
OWN_SAMPLES, GAP_AREAS = 0.5, 2.0
#: The octaves in one point's error.
ERROR_OCTAVES = 6
#: A scale is in a gap as far as less than this share of its cells round about hold samples. It is
#: well under the half that the straight edge of a survey shows.
COVERED_SHARE = 0.3
#: Scattered at one to a cell, samples number this many in each cell that has any. A gap among
#: fuller cells is no chance one, and is up to this multiple of the area that its edge suggests.
CHANCE_CROWD, WALLED_AREAS = 1 / (1 - 1 / math.e), 6.0
