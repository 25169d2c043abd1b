"""Speed tuning. These change how fast an answer comes, and the answer only by rounding."""

VALUES_AT_ONCE = 8_000_000  # The bootstrap runs in parts whose largest table has this many values.

DERIVATIONS_KEPT = 128  # Several estimators and checks ask for the same term's derivation.
PARSED_QUERIES_KEPT = 256  # A query's text is often asked again, of another model.
