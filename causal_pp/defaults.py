"""Statistical defaults. Each can change an answer, its interval, or when a search stops."""

FEWEST_VALUES_TO_BIN = 11  # One number for bins= cuts only the columns with this many distinct values.
MISSPELT_HEADER_LIKENESS = 0.8  # A spare header with this difflib ratio to an absent name is taken for a slip.
MOST_REPEATED_HEADERS = 0.1  # A larger share of rows that spell the header are data, such as 'smoker' under smoker.
FEWEST_ROWS_WITH_A_TOTAL = 4  # In a shorter table, the last count may well be the sum of the others by chance.

MOST_UNSEEN = 0.05  # A cell with more of its weight on contexts without information is unsupported.
UNSEEN_WORTH_A_REMARK = 0.001  # A supported answer names the contexts that carry this much of its weight.
WIDEST_STRUCTURAL = 0.5  # Of a 95% interval, where only the model's structure supports the answer.

ALWAYS_SHORT = 256  # A context with so few combinations is judged by its rows, however few those are.
MOST_LONG_CONTEXTS = 8  # A district with more long contexts is judged by the model's families at once.

REPLICATES = 16  # Independent runs of a sampled query, whose spread gives its standard error.
MOST_PARTICLES = 50_000  # In one such run.
FEWEST_PARTICLES_PER_CELL = 20  # With fewer, the query is refused.
SAMPLED_QUERY_CELLS = 60_000_000  # Particles times nodes, over all runs of a sampled query.
FEWEST_UNITS_AT_ONCE = 1000  # In one round of sampling a twin network. Fewer would hardly be quicker.
MOST_UNITS_AT_ONCE = 200_000  # In one such round, which holds every node of every world.
SPARE_UNITS = 1.2  # The factor on the units that a round is expected to need, so that one more is rare.

MOST_DRAWS = 1024  # Of a family with nothing to sum out.
FEWEST_DRAWS = 32  # Of any estimator's tables.
CELLS_IN_ALL_DRAWS = 1 << 22  # A large model gets fewer draws, so that they stay within this.

GOODNESS_LEVEL = 0.01  # The chance that a right model is said not to reproduce the data.
SAMPLES_PER_OBSERVATION = 4  # In that check. More of the model's samples would add little power.
SAMPLES_TO_CHECK_A_FIT = (10_000, 200_000)  # The fewest and the most.
VALUES_TO_CHECK_A_FIT = 4_000_000  # Samples times variables. A large model gets fewer samples.
ROWS_PER_CHECKED_CONTEXT = 5  # With fewer on average, the check turns to shorter contexts.
SIBLINGS_CHECKED = 3  # The nearest ones each give one such context.

SHARE_OF_PAIRS_FOR_THE_QUERY = 0.75  # Pairs with its variables are tested first, and leave room for the nearest others.

SVI_WINDOW = 25  # Steps between two looks at convergence.
SVI_BATCH = 20_000  # Distinct rows of a district in one step.
SVI_RATE = 0.03  # Adam's learning rate, at up to 2,500 rows.
SVI_DECAY = 0.98  # Its factor at each step, for the default guide.
SVI_TOLERANCE_PER_PARAMETER = 2e-3  # A smaller gain of the ELBO over a window counts as none.

FINITE_ID_DRAWS = 64  # For the interval of a query on FiniteID's tables.

MOST_SMOOTHED_VARIABLES = 16  # A prior fills empty cells, and many filled tables would swell the plug-in's joins.
MOST_PLUG_IN_DRAWS = 400  # Of its bootstrap.
VALUES_IN_PLUG_IN_DRAWS = 60_000_000  # A large estimand gets fewer draws, so that they stay within this.
UNSEEN_THAT_HIDES_NOISE = 0.5  # With so much weight unseen in every cell, the fewest draws will do.

MOST_BOUNDS_DRAWS = 200  # Of the bootstrap of bounds.
FEWEST_BOUNDS_DRAWS = 20  # Of the same.
WEIGHTS_IN_BOUNDS_DRAWS = 20_000_000  # Many distinct rows get fewer draws, so that they stay within this.

REFUTATION_LEVEL = 0.001  # The chance that bounds refuse right assumptions as refuted.
SOLVER_TOLERANCE = 1e-7  # HiGHS's own. A smaller breach of a constraint is rounding.
DEAREST_SLACK = 1e4  # The most that lowering one constraint costs against another. More would ill-condition it.
LEVEL_AFTER_A_BREACH = 0.95  # Bounds from a sample that breaks a constraint always show sampling uncertainty.
INNER_BOUNDS_STATES = 4  # Of each latent, in the models fitted for inner bounds. A search would cost many fits.
INNER_BOUNDS_ITERATIONS = 300  # Of EM for those models. Without a prior, its last gains come very slowly.

CROSS_CHECK_FALSE_ALARMS = 0.02  # Over all cells together.
SAMPLER_FALSE_ALARMS = 1e-4  # For each sampler. It differs from its exact twin only through a bug.
NEGLIGIBLE_GAP = 0.005  # Of the outcome's range. Estimators that differ by less agree, however many rows there are.
NEGLIGIBLE_SHARE = 0.05  # Of a small risk, which a gap of 0.005 could double.
WIDE_GAP = 0.1  # Of the outcome's range. Numbers further apart are never said to agree, even if noise explains it.
WIDE_FACTOR = 2.0  # The same, for ratios and small risks.
VAGUE_WIDTH = 0.5  # Of the outcome's range. With a wider 95% interval, almost any number would agree.
VAGUE_FACTOR = 10.0  # The same, between the ends of a ratio's interval.
UNSEEN_DEVIATIONS = 2.0  # The cross-check lets unseen contexts differ by so many standard deviations of the outcome.
SHARED_NOISE = 0.5  # Of a model's variance, that is taken to cancel in its gap to the plug-in on the same rows.
BLANKS_PER_ROOT_OF_ROWS = 0.25  # Rows that differ only in so few blanks have the same sampling noise.

CROSS_CHECK_VALUES = 1_500_000  # Samples times variables, for each of the cross-check's samplers.
MOST_CROSS_CHECK_SAMPLES = 20_000  # For each sampler.
FEWEST_CROSS_CHECK_SAMPLES = 2000  # For each sampler.
SAMPLES_FOR_DISTANCE = 2000  # For the total variation between the model and FiniteID.

PAIRS_WITHIN_ESTIMATE = (50, 500)  # The fewest and the most pairs that estimate tests.
PAIRS_TIMES_ROWS = 5_000_000  # Within estimate, the test of the diagram examines fewer pairs on more rows.

COVERAGE_ROUNDING = 1e-12  # In a calibration, an interval that misses the truth by a smaller share of it covers it.
AS_GOOD_AS_INFINITE = 1e100  # A larger estimate there counts as infinite: it is a ratio over a rounded zero.

FOLDS = 5  # Of the cross-validation that compares diagrams.
COMPARISON_FALSE_ALARMS = 0.05  # The chance that one of some equally good diagrams is called worse.
LEAST_TOTAL_DIFFERENCE = 4.0  # In held-out log-likelihood. Below it, the standard error cannot be trusted.
LEAST_ITERATIVE_DIFFERENCE = 1e-5  # For one observation. EM may stop this far short of its optimum.
IMPOSSIBLE_DEFICIT = 500.0  # A held-out row whose log-probability is so far below the uniform one has none.
MOST_SCORES = 3  # The parents of one family that bring a propensity score.
MOST_SCORED_STATES = 8  # A parent with more states brings none.
FEWEST_SCORED_CONTEXTS = 4  # Nor does one whose causes have fewer combinations, since main effects then say it all.
DEPENDENCE_LEVEL = 0.05  # At which covariates are taken to be dependent. A false alarm costs next to nothing.
COMPLETIONS_PER_ROW = 6  # On average, beyond which the rows with the most missing cells get a sample of theirs.
FEW_COMPLETIONS = 30_000  # So many are always listed.
FEWEST_SAMPLED_COMPLETIONS = 8  # Of one row.
MOST_SAMPLED_ROWS = 0.5  # If a larger share of the rows would be sampled, whole tables are preferred.
MOST_ENUMERATED_LATENT_STATES = 64  # Combinations of a block's latents, beyond which whole tables are preferred.
CONTEXTS_FOR_LATENT_REGRESSION = 64  # With latents, a thin table needs this many contexts to become a regression.
VALUES_IN_REGRESSION_DRAWS = 1 << 21  # Cells times draws. A regression gets as many draws as fit.
REGRESSION_DRAWS = (64, 256)  # The fewest and the most.
ENUMERATED_DRAWS = (48, 128)  # The same, for a block whose completions are listed.
SAMPLED_POPULATION = (20_000, 100_000)  # The fewest and the most units that stand for a study with missing cells.
EXPECTED_IN_A_GAP = 5  # Values that no row shows together are a gap, if chance would give them this many rows.
LEAST_OVERLAP = 0.02  # An arm is absent where its propensity is below this part of its overall share.
PRIOR_PER_LATENT_STATE = 1.0  # It keeps a latent's states in use.
CHEAP_BATCH = 100_000  # Distinct rows times the latents' squared cardinalities.
BATCHES_WHERE_CHEAP = 4  # Of 16 draws each, for a block on the kernel.
BATCHES_WHERE_DEAR = 2  # The same, for a dearer block.
MOST_FAMILIES_WITH_A_CEILING = 40  # A larger block is far from its best possible log-likelihood anyway.
UNITS_PER_OBSERVATION = 8  # Within those ends, so that their sampling error stays far below the study's.
MOST_CONTEXTS_WITH_A_LATENT = (
    16  # Of observed parents. With more, a chain stands for a district's latents where it can.
)
MOST_ADDED_CONTEXTS = 64  # It does not, if it would multiply a member's contexts by more through others' parents.
CELLS_WORTH_WRITING_OUT = 1 << 15  # A query on a larger regression is averaged over the study's rows.
