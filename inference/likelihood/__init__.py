"""The likelihood of rows with unknown variables, and its gradient: planned once, and run in many lanes."""
