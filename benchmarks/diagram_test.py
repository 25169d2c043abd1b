"""False alarms and power of the test of the diagram, and of `check_fit`.

    python -m benchmarks.diagram_test alarms|power|diagrams|fits [--runs N]

The first two parts draw tables of counts with the axes (stratum, a, b), and test whether a and b are independent
given the stratum. The other two go through `cp.check_diagram` and `cp.fit`.
"""

import argparse

import numpy as np
import pandas as pd
from scipy import stats

import causal_pp as cp
from causal_pp.inference.counts import Counts
from causal_pp.inference.independence import independence
from tests.generators.graphs import FRONT_DOOR
from tests.generators.truths import make_truth, random_truth


def even(states):
    return np.full(states, 1 / states)


def tapering(states):
    """A few common states and many rare ones."""
    weights = np.arange(1, states + 1) ** -1.5
    return weights / weights.sum()


def independent(strata, chances):
    """Two variables with these chances, each rotated differently from stratum to stratum."""
    tables = [np.outer(np.roll(chances, stratum), np.roll(chances, stratum // 2)) for stratum in range(strata)]
    return np.array(tables) / strata


def dependent(strata, states, strength, alternating=False):
    """Two even variables that agree more often than chance, or less often in every other stratum."""
    signs = np.resize([1, -1] if alternating else [1], strata)
    pattern = np.eye(states) - 1 / states
    return (1 + strength * signs[:, None, None] * pattern) / (strata * states**2)


def draw(rng, chances, rows):
    return rng.multinomial(rows, chances.ravel()).reshape(chances.shape)


def p_value(table):
    cells = np.nonzero(table)
    rows = Counts(dict(zip("zab", cells, strict=True)), dict(zip("zab", table.shape, strict=True)), 1.0 * table[cells])
    return independence(rows, "a", "b", ["z"]).p_value


def textbook_mantel_haenszel(table):
    """The generalised Cochran-Mantel-Haenszel test, without a correction for continuity."""
    table = table[table.sum(axis=(1, 2)) > 1]
    totals = table.sum(axis=(1, 2))
    shares_a = table.sum(axis=2)[:, :-1] / totals[:, None]
    shares_b = table.sum(axis=1)[:, :-1] / totals[:, None]
    residuals = table.sum(axis=0)[:-1, :-1] - np.einsum("s,si,sj->ij", totals, shares_a, shares_b)
    spread_a = shares_a[:, :, None] * (np.eye(shares_a.shape[1]) - shares_a[:, None])
    spread_b = shares_b[:, :, None] * (np.eye(shares_b.shape[1]) - shares_b[:, None])
    covariance = np.einsum("s,sik,sjl->ijkl", totals**2 / (totals - 1), spread_a, spread_b)
    solved = np.linalg.solve(covariance.reshape(residuals.size, -1), residuals.ravel())
    return stats.chi2.sf(residuals.ravel() @ solved, residuals.size)


def alarms(rng, runs):
    designs = [  # Strata, what the states are, their chances, rows.
        (1, "2", even(2), 50),
        (4, "3", even(3), 50),
        (1, "30", even(30), 2000),
        (1, "100", even(100), 300),
        (16, "10", even(10), 5000),
        (256, "2", even(2), 500),
        (256, "4", even(4), 1000),
        (4, "2, one at 3%", np.array([0.97, 0.03]), 1000),
        (8, "12, tapering", tapering(12), 500),
        (8, "3", even(3), 10**9),
        (8, "3, one at 1e-8", np.array([0.5, 0.5 - 1e-8, 1e-8]), 10**9),
    ]
    print("| strata | states | rows | at 5% | at 1% | at 0.1% |\n|---|---|---|---|---|---|")
    for strata, states, chances, rows in designs:
        truth = independent(strata, chances)
        p_values = np.array([p_value(draw(rng, truth, rows)) for _ in range(runs or 4000)])
        shares = " | ".join(f"{np.mean(p_values < level):.2%}" for level in (0.05, 0.01, 0.001))
        print(f"| {strata} | {states} | {rows:,} | {shares} |", flush=True)


def power(rng, runs):
    designs = [  # Strata, states, rows, strength, whether the sign alternates.
        (1, 2, 500, 0.25, False),
        (16, 2, 1000, 0.18, False),
        (128, 2, 500, 0.3, False),
        (1024, 2, 1000, 0.3, False),
        (256, 4, 1000, 0.35, False),
        (1, 20, 2000, 0.9, False),
        (2, 2, 500, 0.28, True),
        (16, 2, 1000, 0.28, True),
        (16, 4, 2000, 0.38, True),
        (128, 2, 1000, 0.5, True),
    ]
    print("| strata | states | rows | sign | this test | textbook CMH |\n|---|---|---|---|---|---|")
    for strata, states, rows, strength, alternating in designs:
        truth = dependent(strata, states, strength, alternating)
        ours, textbook = [], []
        for _ in range(runs or 500):
            table = draw(rng, truth, rows)
            ours.append(p_value(table) < 0.05)
            textbook.append(textbook_mantel_haenszel(table) < 0.05)
        sign = "alternates" if alternating else "same"
        print(
            f"| {strata} | {states} | {rows:,} | {sign} | {np.mean(ours):.0%} | {np.mean(textbook):.0%} |", flush=True
        )


def diagrams(rng, runs):
    designs = [((2, 3), 0.2, 50), ((2, 3), 0.2, 1000), ((2, 3, 4), 0.5, 5000), ((6, 10), 0.5, 2000)]
    print("| states | concentration | rows | true diagrams rejected |\n|---|---|---|---|")
    for states, alpha, rows in designs:
        rejected = []
        for _ in range(runs or 300):
            truth = random_truth(rng, 8, density=0.25, states=states, alpha=alpha)
            rejected.append(cp.check_diagram(truth.text, truth.sample(rows, rng)).passed is False)
        print(f"| {states[0]} to {states[-1]} | {alpha} | {rows:,} | {np.mean(rejected):.1%} |", flush=True)


def is_flagged(diagram, rows, **options):
    return bool(cp.fit(diagram, rows, **options).check_fit()["reproduced"].eq(False).any())


def rare_outcome(rng, parents, rows):
    """An outcome at 2%, whatever its binary parents."""
    frame = pd.DataFrame(rng.integers(2, size=(rows, parents))).add_prefix("Z")
    diagram = f"{{{' '.join(frame.columns)}}} -> Y"
    return diagram, frame.assign(Y=rng.random(rows) < 0.02)


def fits(rng, runs):
    def random_study(graph, states, rows):
        truth = make_truth(rng, *graph, states=(states,), latent_states=(3,), alpha=0.5)
        return truth.text, truth.sample(rows, rng)

    many_parents = [[(f"A{number}", "Y") for number in range(8)]]
    chain = [[("A", "B"), ("B", "C")]]
    designs = {
        "8 binary parents, 500 rows": lambda: is_flagged(*random_study(many_parents, 2, 500)),
        "an outcome at 2%, 4 parents, 200 rows": lambda: is_flagged(*rare_outcome(rng, 4, 200)),
        "an outcome at 2%, 10 parents, 2,000 rows": lambda: is_flagged(*rare_outcome(rng, 10, 2000)),
        "a chain with 40 states, 2,000 rows": lambda: is_flagged(*random_study(chain, 40, 2000)),
        "front door, 3 states, 100 rows": lambda: is_flagged(*random_study(FRONT_DOOR, 3, 100), latent_states=4),
        "front door, 8 states, 1,000 rows": lambda: is_flagged(*random_study(FRONT_DOOR, 8, 1000), latent_states=4),
        "the same with one latent state": lambda: is_flagged(*random_study(FRONT_DOOR, 8, 1000), latent_states=1),
    }
    print("| model | flagged |\n|---|---|")
    for name, run in designs.items():
        print(f"| {name} | {np.mean([run() for _ in range(runs or 200)]):.1%} |", flush=True)


def main():
    parts = {part.__name__: part for part in (alarms, power, diagrams, fits)}
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("part", choices=parts)
    parser.add_argument("--runs", type=int, help="samples for each design")
    args = parser.parse_args()
    parts[args.part](np.random.default_rng(0), args.runs)


if __name__ == "__main__":
    main()
