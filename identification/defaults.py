"""Statistical defaults. Each can change an answer, its interval, or when a search stops."""

MOST_CELLS_WITH_A_PRIOR = 2048  # The plug-in's bootstrap gives a pseudo-row to the contexts of smaller tables.
