"""Statistical defaults. Each can change an answer, its interval, or when a search stops."""

MOST_CELLS_WITH_A_PRIOR = 2048  # The plug-in's bootstrap gives pseudo-rows to about so many cells of a table.
MOST_OUTCOME_CELLS_WITH_A_PRIOR = 1 << 24  # A larger table of a query's own variable gets none at all.
PSEUDO_ROWS_IN_A_CELL = 0.5  # Jeffreys' prior, so that a single proportion gets Jeffreys' interval.
PSEUDO_ROWS_IN_A_CONTEXT = 2.0  # With over four states they share these, or the prior would outweigh the rows.
ROWS_THAT_FILL_A_CONTEXT = 50  # From here the plain bootstrap's standard error is short by under 2%.
