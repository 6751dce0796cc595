"""Every tuned constant that decides a surface's values or errors, each with its reason.

They are read at call time, so that ``benchmarks/ablation.py`` can switch a rule off. Stated limits,
sizes of batches, solvers' tolerances and the constants of stored formats stand beside their code.
"""

import math
from statistics import NormalDist

# Evidence

#: In standard errors: what a setting must gain at held-out rows to replace a simpler one.
WORTH_A_CHANGE = 1.0
#: In standard errors: evidence this strong is believed, though it was looked for in many places.
CERTAIN = 4.0
#: The fewest rows that a variance is estimated from. They know it to a sixth.
FEWEST_ROWS = 64
#: No model of errors is exact, so rows of one kind count as this many at most.
MOST_ROWS = 400
#: From one size of window or hole to the next, the rows number this many times more.
SCALE_RATIO = 4
#: The rows of a neighbourhood. Kriging takes them all, and half as many from each thinned set.
NEIGHBOURS = 24

# The table

#: Finer cubes help if the finest splits vary this much more than the samples in a cube.
WORTH_REFINING = 1.5
#: An axis whose splits show this many times less signal than another's is not refined.
LAGGING = 8
#: Samples that crowd into fewer cubes than this need finer ones before anything can be chosen.
FEW_CUBES = 2**10
#: Splits of single samples may have any tails, so they are judged in groups of this share of all.
FINE_GROUP_SHARE = 0.15
#: Rows have parted once this share of them have a cube of their own.
PARTED = 0.95
#: By chance, up to this share of rows look like copies: along a smooth curve with no noise.
CHANCE_COPIES = 0.12

# The levels

#: A tilt is taken out first only if it leaves less than this share of the variance. The levels
#: fit any other, and unlike a plane they do not run on for ever across gaps.
PLANE_LEAVES = 0.02
#: The finer levels' signal is noise to a level, and has about this share of its prior variance.
FINER_SHARE = 0.6
#: Coefficients' prior variance is raised so: what a level misses, finer ones take with more noise.
COEFFICIENT_GAIN = 4.0
#: The relative variance of a knot's prior variance about what its parent level expects.
VARIETY = 0.4
#: Local evidence lowers a prior variance to no less than this share of what the parent expects.
LEAST_SHARE = 0.3
#: Past the last chosen level, samples go on where the cells round about hold this many each.
CROWD = 2.5
#: There, among a million cubes, the noise of some is underrated by this factor.
NOISE_DOUBT = 1.5
#: The widths of window, besides the whole map, whose mean scatters are mixed into the local noise.
NOISE_WINDOWS = 4
#: Deep in a gap, however quiet its edges, this share of a level's mean variance is expected too.
GAP_SHARE = 0.5

# Cross-validation

#: A table of more rows is validated in windows, and pooled for kriging. These many tell settings
#: apart by a percent or two. The splines over them are limited to those of three inputs.
VALIDATION_ROWS = 2**17
VALIDATION_SPLINES = VALIDATION_ROWS * 4**3
#: The rows of a window. Thinning the rows instead would change the answer.
WINDOW_ROWS = 2**11
#: Few rows are held out in up to this many folds, while the splines over them all are within this.
MOST_FOLDS, REPEATED_SPLINES = 4, 2**20
#: A fold holds out this share of the rows singly, and as many in blocks, from a scale below a
#: neighbourhood upward.
HELD_OUT_SHARE = 0.12
BLOCK_ROWS = tuple(NEIGHBOURS * SCALE_RATIO**n // SCALE_RATIO for n in range(SCALE_RATIO))
#: A size of block, or a group, is held out if there are this many such.
FEWEST_BLOCKS = 12
#: The held-out rows that the variogram and the two regressions are fitted to.
SCORED_ROWS = 2400
#: Surveys whose neighbours differ by slope rather than by noise need less smoothing.
LESSER_SMOOTHINGS = (1 / 4, 1 / 32)
#: A finer level is worth fitting if it takes this share off the squared error.
LEAST_GAIN = 0.002
#: Detail may hide below any number of idle levels, but not once cells number this share of rows.
NEARLY_APART = 1 / 8
#: In octaves: knots follow a weaker anisotropy only if held-out rows bear it out, and a stronger
#: one unless they refute it.
PLAIN_ANISOTROPY = 1.5

# The two regressions

#: Errors are scored as Student's t, so that a few wild ones do not widen all the others' intervals.
#: With these degrees, this scale makes a normal's standard deviation come out right.
ERROR_DEGREES, NORMAL_SCALE = 2, 1.075
#: The prior standard deviation of a coefficient: a logit, or the logarithm of a multiple.
PRIOR_SPREAD = 0.6
#: The prior logit of kriging's weight, and its slope in the gap's logarithm: in doubt, two thirds
#: of the surface is kriged, and more in wider gaps.
USUAL_LOGIT = (1.0, 0.4)
#: The power of its expected variance that a squared error is divided by. Anomalies make most of
#: the error, but too few are held out to count for all that they are.
TEMPERING = 1 / 3
#: Gaps count as validated between these quantiles of the held-out rows'.
VALIDATED_GAPS = (0.1, 0.98)
#: Neighbours are too few to average away much noise. So kriging gives way, between these shares,
#: where its variance is below a row's noise and the levels' own is below twice that.
GIVING_WAY = (0.3, 0.7)
#: A missing survey line differs in its level too, so between lines kriging's variance is raised so.
BETWEEN_LINES = 1.3
#: A gap this many times the widest validated one is kriged alone, since the levels would carry the
#: rim's slopes across it. The variogram is a guess there, so its variance is raised as many times.
UNVALIDATED = 3
#: Kriging extrapolates a smooth variogram's slopes without end. So it returns to the mean once its
#: variance passes the field's own, by this power of their ratio.
RETURN_POWER = 3
#: Kriging takes over where a step of longitude narrows from twice this share of its length to it.
POLAR = 0.2

# Kriging

#: A kriged row costs about as much as this many in the levels, so a large table is pooled so far.
KRIGING_POOL = 8
#: In a pooled row's own radius: within it the levels know more, and twice as far the kriging does.
#: A full cube's corner is at this distance.
OWN_REACH = 1.75
#: Pooling blurs the sharpest anomalies, which few held-out rows meet, so the levels keep this.
RESERVED_IF_POOLED = 0.6
#: The nearest rows alone would all lie on one survey line. So a system draws on this many thinned
#: sets too, each a scale smaller than the last.
THINNED_SETS = 4
#: A neighbour's extra noise, as a share of its variogram to the patch that it serves. Without it,
#: two close rows would set the slope across a whole gap.
DOUBT = 0.02
#: On a map, each patch has an anisotropy of its own: the most that its logarithm can be, and the
#: precision of its prior.
MOST_TURN, TURN_PRECISION = 0.5, 18.0
#: In variances of the values. A smooth variogram is fitted with a far higher sill than any gap has.
MOST_VARIANCE = 3.0
#: A patch is the widest cell whose side is at most this many times its reach.
PATCH_WIDTH = 1.5
#: A patch with less than this share of a value is left out, to save time.
SLIGHT_SHARE = 0.09

# The variogram's fit

#: Errors have heavier tails than a normal's, even against the local scale.
VARIOGRAM_DEGREES = 8
#: The priors' standard deviations. The spectrum's slope changes by about one e-fold an octave at a
#: knot, a map's anisotropy is modest, and other axes may compare in any way.
BEND_SPREAD, MAP_ANISOTROPY, FREE_ANISOTROPY = 1.0, 0.22, 1.5
#: The prior degrees of freedom of the local scale: how much the map's counts against neighbours'.
PRIOR_DEGREES = 4.5

# Splines through nodes

#: The kriged nodes of n rows number this many times √n, or this many times n if that is more.
NODES_PER_ROOT, NODES_PER_ROW = 500, 1.5
#: Against the weight of a level's cell. More gives a smoother, smaller spline.
NODE_RIDGE = 0.015
#: In diagonals of the finest kriged cells: how far from one its value can leak among pooled rows.
PIN_REACH = 3
#: In knots: a tile is solved with the rows this far beyond it. A row's pull halves with each knot.
MARGIN = 6
#: A film of tension is held where a row is nearer than half its distance to the row of this rank.
FILM_RANK = 5

# A small model

#: Values and coefficients are rounded to about this share of their std, and log variances to this
#: step. It adds under a percent to the error.
ROUNDING = 0.55
#: In steps: a node's coefficient is rounded up only from this far. Zeros cost nothing.
ROUNDING_POINT = 0.7
#: Nodes are rounded to this share of a given tolerance, which leaves most of it to the levels.
STEP_PER_TOLERANCE = 0.25
#: Each level away from the fullest has this share of the last's tolerance. It has far fewer knots,
#: so its extra bits are cheap.
STEP_RATIO = 0.55
#: Errors are worked out from the levels with up to this many cells for each sample. Finer ones
#: would double the model's size only to show a dip at each sample.
CELLS_PER_SAMPLE = 0.6
#: A model of this many cells or rows is small anyway, and keeps finer detail.
FEW_CELLS = 2**12

# The errors

#: A surface through cubes' means bends less than the field, most of all where that matters.
BEND_GAIN = 2.0
#: Cubes so wide that fewer than this span the map cannot tell noise from detail inside them.
CUBES_TO_TELL = 4
#: The range of an error's variance at one scale, over that at twice the size.
ROUGHNESS = (0.05, 0.8)

# Covariates and groups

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
