"""Speed tuning. These change how fast an answer comes, and the answer only by rounding."""

TEXT_BYTES_AT_ONCE = 1 << 22  # Each block of a text file costs a pass over its distinct values.
PARQUET_ROWS_AT_ONCE = 1 << 20  # The same, for a batch of a Parquet file.

ANSWERS_KEPT = 64  # A model remembers this many answers.

SECONDS_BEFORE_A_BAR = 1.5  # A quicker job shows no progress bar.
FEWEST_JOBS_FOR_THREADS = 3  # Fewer districts are fitted one after another.
MOST_THREADS = 3  # Only the kernel releases the interpreter's lock, so more would wait for it.

VALUES_PER_PART = 1 << 22  # A query runs through the population in parts whose tables have this many values.
ROWS_WORTH_COUNTING = 100_000  # A longer study is reduced to its distinct rows before it is fitted.
