"""Limits. Past one, a job is refused or says what it left out."""

DRAWN_PARTS = 1500  # Nodes and edges together, in a picture.

NUMBER_CHARACTERS = 39  # A longer label is text, so that no cell becomes a huge integer.
UNDECLARED_STATES = 100  # A column with more distinct values looks continuous.

STATES = 10_000  # Of one variable.
SPELLINGS = 2 * STATES  # Distinct values in a column, before those that spell one state are merged.

OBSERVATIONS = 1e15  # Doubles count exactly up to 9e15.
COUNT_ROUNDING = 1e-6  # How far a count may be from a whole number. Computed ones carry rounding.
ROWS_IN_A_GRID = 5000  # A longer table is not examined for being a table of counts.

SAMPLED_BYTES = 1 << 20  # The start of a text file, from which its encoding and header are found.
LINES_ABOVE_THE_HEADER = 200  # How far down the header is looked for.
HEADER_CHARACTERS = 130_000  # Of a line that may be the header. Python's csv module refuses a cell of over 131,072.
ROW_CHARACTERS_SHOWN = 120  # Of a faulty row, so that the message stays readable.
SECONDS_FOR_ARROW_TO_CLOSE = 0.2  # At exit. Its threads usually need a few milliseconds.

TABLE_ROUNDING = 0.02  # How far a given distribution may be from adding up to 1. Published ones have few digits.

ROWS_SHOWN = 64  # Of a printed table.

ANSWER_CELLS = 1 << 20  # In one answer.

CONTEXTS_NAMED = 4  # In an unsupported answer.

NODES_SHOWN = 60  # Reports leave out the picture of a larger diagram.

SAMPLED_CELLS = 2_000_000_000  # Rows times variables, in one sample.

FUNCTION_CALLS = 2_000_000  # Combinations of the parents of one function.

REJECTED_UNITS = 50_000_000  # Drawn in vain, while sampling a twin network.

MODEL_CELLS = 1 << 24  # In all the dense tables of a fitted model.

VIOLATIONS_LISTED = 100  # Of positivity, for each district.

BOUNDED_CELLS = 1024  # Cells of one answer that each need their own bounds.

TRIAL_MARGIN_CELLS = 256  # A larger margin of a trial adds no constraint to the bounds.

BOUNDS_TABLE_VALUES = 1 << 24  # Cells times lanes, in one table of the bounds.

UNKNOWNS = 40_000  # In one linear program.
COEFFICIENTS = 20_000_000  # In one linear program.
BREACHED_CELLS_NAMED = 6  # Of a broken constraint, so that the message stays readable.

CROSS_CHECK_JOIN_ENTRIES = 3_000_000  # The cross-check skips a plug-in with a larger join.

CROSS_CHECK_WORK = 1e8  # The cross-check skips a dearer elimination on FiniteID's tables.
CROSS_CHECK_DISTRICT = 24  # The cross-check skips FiniteID for a district of more variables.

CALIBRATED_DISTRICT = 24  # A calibration leaves FiniteID out for a district of more variables.

TESTED_PAIRS = 5000  # Of variables, in the test of a diagram.
REJECTIONS_SHOWN = 10  # In its printed table.
REFUTATIONS_NOTED = 2  # In the notes of one answer. More would bury the answer.

SAVED_BYTES = 16 << 30  # Of a saved model, unpacked.

CELLS_CHARTED = 40  # Of one answer.
DISTRICTS_CHARTED = 8  # In the chart of the search.

TEXT_WIDTH = 100  # Printed prose wraps here, to fit a terminal or a notebook's cell.
TITLE_CHARACTERS = 85  # Of a chart's title. More would run past the figure's edges.
ROW_NAME_CHARACTERS = 45  # Of a row's name in a chart, with its ellipsis. More would squeeze the plot.
LEGEND_COLUMNS = 3  # More would run past the figure's edges.
FINITE_ID_ROWS_PRINTED = 20  # Of each table that the command prints, since it prints them all.
JOINED_STATES = 1000  # A covariate with more states keeps the independence that its diagram states.
CONTEXTS_PER_UNIT = 4096  # Combinations of a wide mechanism's other parents, for each unit of the population.
