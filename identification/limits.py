"""Limits. Past one, a job is refused or says what it left out."""

CLIQUES = 20_000  # Of bidirected edges.

NESTED_RATIOS = 40  # In one formula.

PRINTED_ATOMS = 1_000_000  # Mentions of variables in a formula that is printed.
FRONT_DOOR_ANCESTORS = 100  # Naming the criterion takes quadratic time in the outcome's ancestors.

FINITE_ID_CELLS = 100_000_000  # Seen contexts times states, in one of FiniteID's tables.

BRIEF_CHARACTERS = 600  # Of a formula within a summary, which a longer one would crowd out.
TYPESET_CHARACTERS = 2000  # A notebook shows longer LaTeX as text, because one typeset line could not be read.
HEDGE_MEMBERS_NAMED = 20  # Of each of a hedge's two sets, so that its message stays short.
CHILDREN_IN_A_NAME = 4  # A latent is named after its first children. A large clique's name would fill a line.

CHARACTERS_BEFORE_AN_ERROR = 60  # Of the line that a syntax error quotes, so that the mark stays under its place.
CHARACTERS_AFTER_AN_ERROR = 40  # Of the same line, so that it fits a terminal.
