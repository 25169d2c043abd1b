"""Limits. Past one, a job is refused or says what it left out."""

ELIMINATION_CELLS = 1 << 26  # In one intermediate table of exact elimination.
ELIMINATION_WORK = 2e10  # Multiply-adds of one elimination, over all lanes.

DENSE_CELLS = 1 << 24  # Lanes times cells, where a CPD that stores no whole table is written out as one.

JOIN_ENTRIES = 20_000_000  # In one join of sparse factors.
JOIN_CODES = 600_000_000  # Entries times columns, in one join.
JOIN_OVERESTIMATE = 20  # A join is refused unrun if its predicted entries are this many times the limit.

GROUPS_OF_BLANKS = 2048  # Groups of patterns of missing cells, in one block.
BLOCK_VECTORS = 1 << 25  # Vectors of parameters and intermediate results, in one block.
VECTORS_PER_INTERMEDIATE = 8  # A cell of one row's results takes a value and a gradient in each row of a small tile.
FIT_WORK = 1e12  # Vector multiply-adds in the forward passes of one fit: about half an hour.

USUAL_PASSES = 100  # The passes over the rows that a fit is assumed to need, when its cost is judged.

MANTEL_HAENSZEL_STATES = 10  # More states are merged for that test, whose covariance grows with their fourth power.
STRATA_AT_ONCE = 1024  # In that test, so that its dense margins stay within two megabytes.
STATES_WITH_OWN_EFFECTS = 128  # In a regression, a parent's rarer states share one effect.
FEATURE_VALUES = 250_000_000  # Seen contexts times features, in one regression: 2 GB.
COMPLETIONS = 5_000_000  # Of one block's rows, where its mechanisms are not all whole tables.
GAPS_KEPT = 8  # The heaviest contexts without information, at each step of a query.
