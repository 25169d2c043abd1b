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
CHEAP_RUNG = 10  # Times CHEAP_WORK. Up to there a rung is fitted in full, and not just probed.
MOST_LATENTS_TRIED_ALONE = 8  # Each costs one more fit.
FIRST_GEOMETRIC_RUNG = 8  # Below it the ladder has EM4CI's steps.
LEAST_JITTER = 0.3  # A split state's inherited entries are multiplied by this plus an exponential draw.
ROWS_THAT_TIGHTEN_THE_TOLERANCE = 1e5  # With more observations, the tolerance per parameter falls in proportion.

OVERDISPERSION = 1.2  # On the variance of the kernel's draws, to allow for the prior's bias.
LOOSER_FOR_DRAWS = 2  # A draw's own noise is far larger than what EM leaves undone.

FEWEST_ROWS_TO_TEST = 20  # In strata where both variables vary. With fewer, passing a test would mean nothing.
WELL_FILLED_CELL = 5  # A cell that expects fewer rows is mostly noise, and weighs less in a test of independence.
LARGE_CELL = 20  # Where every cell expects this many rows, exact moments would add cost and change little.
OUTLYING_CELL_CHANCE = 0.05  # Chance seldom gives any cell so large a term, so cutting it hardly moves the mean.
FEW_STRATA = 2  # Over so few large strata, a second test would cost more power than it brings.
SHARE_WITHIN_THIN_STRATA = 0.25  # Of a test's level. The rest goes to the sum across strata, which sees more there.
FEWEST_IN_A_MARGIN = 5  # The G test leaves rarer states out of a stratum.
LARGEST_CORRECTION = 1.5  # It leaves out strata whose Williams' correction is larger.

JEFFREYS = 0.5  # Pseudo-rows in each cell, under Jeffreys' prior.
ROWS_THAT_HALVE_THE_PRIOR = 5  # The pseudo-row of a counted table fades as its context gains rows.
WEIGHT_IN_THE_VALUE = (
    0.25  # Of that pseudo-row, at most. A whole one would bias a small risk by half its standard error.
)
MOST_PSEUDO_ROWS = 4  # A parent with more arms shares this many among them.
WELL_FILLED = 5  # The textbook's least count in a cell, from which a context's own frequencies are trusted.
FEW_CONTEXTS = 16  # A table of up to so many contexts is small.
THIN_SHARE = 0.25  # A table is thin throughout if this share of its rows lies in thin contexts.
ALWAYS_DENSE_CONTEXTS = 2048  # A larger table is stored whole only if most of its contexts have rows.

# Prior standard deviations of coefficients, in log-odds. Empirical Bayes moves each, and counts it as one coefficient.
MAIN_EFFECT_SCALE = 2.5  # The usual weakly informative scale.
BESIDE_A_TREND_SCALE = 0.5  # Of each state's own effect, where a parent has a trend.
SCORE_SCALE = MAIN_EFFECT_SCALE  # Of a propensity score. Holding it back would leave confounding in.
SCORE_CURVE_SCALE = 0.5  # Of each piece of a curve in it.
CURVE_PIECES = 8  # Between quantiles of the score.
SCORE_INTERACTION_SCALE = 0.3  # Of its product with its treatment.
PICKED_SCALE = 2.5  # Of an interaction that the score test picks out.
TREATMENT_PAIR_SCALE = 1.0  # Of a treatment's other interactions, and their least. A subgroup's effect needs room.
TRIAL_PAIR_SCALE = 0.5  # The least of all interactions, where any parent may be the treatment.
PAIR_SCALE = 0.3  # Of all other interactions.
SCREENING_LEVEL = 0.01  # The score test's level, unless the next one is stricter.
FALSE_PICKS = 0.5  # The number of interactions that chance alone may pick, in one family.
FALSE_TRIPLES = 0.1  # The same, for interactions of three parents.
TRIPLE_WORK = 2e8  # They are screened only within this many multiply-adds.
STATES_FOR_A_TREND = 6  # An ordered parent with so many states gets a line and a parabola.
LEAST_PROPENSITY = 1e-3  # Smaller ones would give a few contexts all the leverage.
MOST_PICKED_FEATURES = 100  # Of the interactions that the score test picks, the clearest first.
MOST_FEATURES = 200  # Interactions that the score test did not pick are added only within this.
REGRESSION_WORK = 2e8  # And only within this many multiply-adds for the Hessian.
EMPIRICAL_BAYES_ROUNDS = 8  # The most updates of the prior variances.
SETTLED_MOVE = 0.1  # They stop when a round moves the fit by less than this, in log-likelihood.
NEWTON_STEPS = 4  # Between two such updates.
MOST_STEPS = 40  # Of one refit of a regression.
DRAW_TOLERANCE_PER_COEFFICIENT = 2e-3  # Far below the half unit by which a draw differs from the fit.

LEAST_CONCENTRATION = 0.25  # The grid of κ begins here.
MOST_PSEUDO_EVENTS = 300  # It ends where a context's prior holds this many rows outside its commonest state.
CONCENTRATIONS = 16  # The points of that grid.
EVIDENCE_FOR_CELLS = 1.0  # The data speak against a κ whose log-likelihood is this far below the best.
ROWS_TO_SPARE_ONE = 2  # In the mean context. With fewer, most rows are alone, and a cell effect only echoes them.
LEAST_CELL_EFFECT = 0.02  # A wide family drops a cell effect whose rows weigh less than this against the regression.

NOISY_OR_HITS = 0.01  # They only keep each rate above 0.
LARGEST_RATE = 30  # A cause at this rate never fails.
NOISY_OR_TOLERANCE = 1e-5  # Its EM stops when a step gains less log-likelihood than this.

INFORMATION_ON_LATENTS = 0.3  # The share of the complete data's information that is assumed where there are latents.
TOLERATED_FALL = 0.5  # EM also climbs the prior, so a jump may lose this much log-likelihood and still be good.
ENUMERATED_RESTARTS = 2  # Of a block with latents whose mechanisms are not all tables.
ROUNDS_OF_FORM = 3  # How often its mechanisms choose their interactions and variances anew.
MOVE_WORTH_A_NEW_FORM = 0.05  # They do not, if EM moved the expected counts by less log-likelihood for each parameter.
MOST_ENUMERATED_ITERATIONS = 600  # In one such round.
MOST_DRAW_ITERATIONS = 150  # Of the refits that are its draws.

CONTEXTS_WITH_THE_FULL_PRIOR = (
    8  # A table with more observed contexts spreads the same number of pseudo-rows over them.
)
TILT_ITERATIONS = 12  # The most steps of the tilt that takes the prior's pull out of a table.
TILT_TOLERANCE = 1e-3  # It stops when the table's counts are this close to their target, in chi-square.
REFERENCE_ROWS = 2  # The pseudo-rows of a thin observed context in that target. They fade as rows come.
MOST_INFLATION = 4  # Those pseudo-rows are uniform, but give a state at most about this many times its own frequency.
