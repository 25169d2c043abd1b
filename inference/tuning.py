"""Speed tuning. These change how fast an answer comes, and the answer only by rounding."""

KEYS_PER_ROW_TO_TABULATE = 8  # A sparser space of keys is ranked by sorting, and not through a table of it.
KEYS_ALWAYS_TABULATED = 1024  # So small a table beats sorting, however few the rows.
KEYS_PER_ROW_UNRANKED = 4  # Two tables are matched on their raw keys, if the space of those is no sparser.

CELLS_AT_ONCE = 1 << 18  # Lanes are eliminated in parts of this size, which stay in the cache.
CELLS_FOR_A_PLAIN_LOOP = 2048  # Up to here einsum's own loop beats a matrix product.
STEPS_BETWEEN_RESCALES = 8  # In single precision. Double precision takes four times as many.

CELLS_WORTH_A_PLAN = 3000  # For each factor. A smaller contraction is swept without planning.
MOST_NEIGHBOURS_SCORED = 64  # The fill of a variable with more neighbours is not counted.
WORK_WORTH_MORE_PLANS = 400_000  # A dearer dense order is compared with those of other heuristics.
FACTORS_TOO_MANY_FOR_GREEDY = 500  # From here on, opt_einsum's greedy search costs more than it can save.
ORDERS_KEPT = 512  # The cells of an answer, and the pieces of a block, ask for the same orders again.

ENTRIES_WORTH_MORE_PLANS = 1e6  # A dearer sparse order is planned again with random preferences.
MOST_JOIN_PLANS = 200  # How often that is done.
FACTORS_IN_ALL_JOIN_PLANS = 20_000  # Many factors get fewer plans, since each plan costs more.
PLANS_THAT_DOUBLE_THE_BAR = 20  # The entries worth one more plan grow with the plans made already.

WORK_WORTH_A_THREAD = 100_000  # Waking a thread costs about as much as this many vector multiply-adds.

MOST_SHARED_DEPTH = 4  # Shared results are never rescaled, so they may multiply only a few probabilities.
MOST_SHARED_CELLS = 8192  # A larger shared result leaves the cache, and costs more than it saves.
SHARED_CELLS_IN_ALL = 250_000  # The same, for all shared results of a piece together.
FEWEST_ROWS_TO_SHARE = 96  # With fewer rows, finding what they share costs more than it saves.
MOST_SHARED_WORK = 0.5  # Of the work row by row. Shared results are read out of order, so they must save this much.
NEIGHBOURS_TRIED_FOR_SHARING = 3  # On each axis, or a latent with many children would cost their square.
PASSES_PLANNED_FOR = 100  # How often a piece's order is expected to run, which decides how much planning it gets.
ROWS_PER_SHARD = 5000  # A shard is what one thread runs at a time.
WORK_PER_SHARD = 150_000  # The least vector multiply-adds that deserve a shard.
MOST_SHARDS = 16  # Each shard has its own copy of the parameters.
FEWEST_ROWS_PER_PIECE = 32  # A group of rows that would give each shard fewer stays whole.
WORK_PER_FAMILY_PLANNED = 4000  # What one more group of incomplete rows costs, for each family.
WORTH_A_SPLIT = 0.92  # The share of the work that a split of incomplete rows may leave.
WORK_THAT_FORCES_A_SPLIT = 40  # Times that of a complete row. A split that saves little still opens the way to others.
GROUPS_WORTH_SPLITTING = 256  # From so many groups on only forced splits go on, which leaves them room in the limit.

DEPTH_BETWEEN_RESCALES = 6  # Six probabilities of one in a million still multiply to a normal single-precision number.
TILE_CELLS = 24_000  # Rows go through a plan in tiles whose intermediate results take this many vectors.
FEWEST_TILE_ROWS = 4  # In one tile.
MOST_TILE_ROWS = 128  # In one tile.
OFFSET_TABLES_KEPT = 1024  # Each rung of the search compiles the same few shapes again.

TORCH_CELLS_PER_BATCH = 1 << 20  # In the intermediate results of one batch of rows, all of which autograd keeps.
CUDA_CELLS_PER_BATCH = 1 << 25  # The same on a GPU, which only a large batch keeps busy.

STATES_WORTH_A_SEARCH = 8  # With more states, a draw finds its state by bisection.

FEATURES_AT_ONCE = 1 << 20  # A regression is evaluated on parts of the contexts, whose features take this many values.
