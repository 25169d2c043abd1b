"""Speed tuning. These change how fast an answer comes, and the answer only by rounding."""

VALUES_AT_ONCE = 8_000_000  # The bootstrap runs in parts whose largest table has this many values.
