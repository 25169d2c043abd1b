"""Statistical defaults. Each can change an answer, its interval, or when a search stops."""

SUPPORT_PARTICLES = 1 << 15  # They measure the weight on unseen contexts, over all cells of an answer.
FEWEST_SUPPORT_PARTICLES = 32  # For each cell.

WINDOW = 6  # Iterations of EM between two looks at convergence.

PRIOR_PER_CELL = 0.15  # Pseudo-rows in each cell of a table that EM learns.
USUAL_STATES = 4  # The first cardinality that the search tries.
MOST_STATES = 64  # The last cardinality that the search tries.
MOST_ITERATIONS = 5000  # Of one run of EM or SVI.
CHEAP_WORK = 20_000  # A pass of fewer vector multiply-adds runs in double precision.
MOST_ROWS_IN_SINGLE_PRECISION = 1e6  # With more observations, rounding would hide EM's last gains.
DEAR_WORK = 500_000  # A dearer pass makes EM begin on subsamples, and stop sooner.
SUBSAMPLE_STEP = 6  # Each subsample has this many times the rows of the one before.
FEWEST_SUBSAMPLED_ROWS = 1000  # A smaller subsample would lead EM astray.
TOLERANCE = 0.01  # EM stops when a window gains less log posterior than this, or than either of the next two.
TOLERANCE_PER_PARAMETER = 4e-4  # Far below the half unit that noise gives each parameter.
TOLERANCE_PER_ROW = 2e-10  # Just above the rounding of the log-likelihood.
LOOSER_WHERE_DEAR = 2  # The factor on the tolerance per parameter, past DEAR_WORK.
TOLERANCE_PER_MISFIT = 1e-3  # On large counts, a share of the distance from the best possible log-likelihood.
LARGE_COUNT = 1000  # Counts are large where a distinct row stands for this many observations on average.
PATIENCE = 6  # A restart is dropped if its present pace would not catch up within so many windows.

MEMBER_GAP = 5.0  # Restarts this close to the best, in log posterior, explain the data as well.
PROBE_ITERATIONS = 3 * WINDOW  # A dear rung of the ladder is first probed for this long.
PROBE_SHARE = 0.25  # It goes on only if it is on course for this share of its extra penalty.

JEFFREYS = 0.5  # Pseudo-rows in each cell, under Jeffreys' prior.
ROWS_THAT_HALVE_THE_PRIOR = 5  # The pseudo-row of a counted table fades as its context gains rows.
FEW_CONTEXTS = 16  # Up to here that pseudo-row is uniform.
# Centring 16 lanes takes a sixteenth of their variance, and refits do not show the prior's own bias.
OVERDISPERSION = 1.2
LOOSER_FOR_DRAWS = 2  # A draw's own noise is far larger than what EM leaves undone.

FEWEST_ROWS_TO_TEST = 20  # In strata where both variables vary. With fewer, passing a test would mean nothing.
WELL_FILLED_CELL = 5  # A cell that expects fewer rows is mostly noise, and weighs less in a test of independence.
LARGE_CELL = 20  # Where every cell expects this many rows, exact moments would add cost and change little.
OUTLYING_CELL_CHANCE = 0.05  # Chance seldom gives any cell so large a term, so cutting it hardly moves the mean.
FEW_STRATA = 2  # Over so few large strata, a second test would cost more power than it brings.
SHARE_WITHIN_THIN_STRATA = 0.25  # Of a test's level. The rest goes to the sum across strata, which sees more there.
