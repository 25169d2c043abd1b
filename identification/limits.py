"""Limits. Past one, a job is refused or says what it left out."""

CLIQUES = 20_000  # Of bidirected edges.

NESTED_RATIOS = 40  # In one formula.

PRINTED_ATOMS = 1_000_000  # Mentions of variables in a formula that is printed.
FRONT_DOOR_ANCESTORS = 100  # Naming the criterion takes quadratic time in the outcome's ancestors.

FINITE_ID_CELLS = 100_000_000  # Seen contexts times states, in one of FiniteID's tables.
