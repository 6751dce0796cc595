"""The constants that decide the numbers of effects, draws and volumes. Read them at call time."""

# Neighbours

#: The rows that predict a held-out sample. The regression's work goes as their square.
NEIGHBOURS = 16
#: The rows of a cube that is drawn from a large survey. A group or class with fewer keeps them all.
PATCH_ROWS = 256

# The regression

#: Student's degrees of freedom: a few crossings on an anomaly's flank must not level a whole line.
DEGREES = 4
#: The gain in log likelihood that admits a bend, a crossover error or a lasting part.
EVIDENCE = 4.0
#: Fitting ends when terms move by this share of their std, and variances by this share.
SETTLED = 0.1
#: The share of a column at each end that does not count toward its range.
TAIL = 0.01
#: In those ranges: a target that is farther out is left to the surface's own rule for wild values.
WILD = 20
#: The pieces of a covariate's spline, which have equal numbers of samples.
BEND_PIECES = 10
#: In widths of the map: the side of a cube in which two groups share one crossover error.
CROSSOVER_SIDE = 1 / 32
#: In robust standard deviations: a group that is farther off does not move the datum.
AGREEMENT = 5.0
#: One this far off does not widen an interval either, if such groups fit in the samples' two tails.
OUTLYING = 10.0
#: Terms that take this share of the degrees of freedom leave the variogram too little noise.
ABSORBED_SHARE = 0.2

# Blunders

#: In standard errors: normal noise passes it in one sample of several thousand.
FAR = 3.5
#: The neighbours whose errors give a sample its local scale. Fewer take sharp peaks for blunders.
JUDGES = 24
#: A sample is on a peak if some of its nearest few are off the same way...
SUPPORTERS = 6
#: ...by so many standard errors, and by this share as much as it is...
SUPPORT_ERRORS, SUPPORT_SHARE = 2.5, 0.15
#: ...and chance would spare so small a share of the samples in that way.
SPARED_SHARE = 1e-5

# The lasting part

#: Against the semivariance that changes between neighbouring places: what lasts between them, and
#: what a held-out place has of its own, must both be this large.
LASTING_SHARE = 0.05

# How errors are correlated

#: With no noise, an error is still common to the area of this many samples, and to this multiple
#: of the area that is empty. Both are as known fields bear out: see ``benchmarks/proof.py``.
OWN_SAMPLES, GAP_AREAS = 0.5, 2.0
#: The octaves in one point's error.
ERROR_OCTAVES = 6
#: A scale is in a gap as far as less than this share of its cells round about hold samples. It is
#: well under the half that the straight edge of a survey shows.
COVERED_SHARE = 0.3
#: A gap among cells that hold more than this many samples is no chance one. It is wider than the
#: way to its nearest edge suggests, by up to this multiple of the area.
CROWD, WALLED_AREAS = 1.5, 6.0
