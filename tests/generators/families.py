"""Families of studies that differ in kind, for judging the estimators.

Defaults may be chosen on the tuning half. The held-out half shows whether they then generalise.
Each function returns its family's designs: one, except for the generated models.
"""

import itertools
from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd
from scipy.special import expit, logit

from tests.generators.designs import DIFFERENCE, RATIO, RISK, Population, contrast_design, every_combination
from tests.generators.efficiency import variance_with_blanks
from tests.generators.strong_models import strong_model
from tests.oracle import Truth

TUNING, HELD_OUT = "tuning", "held out"


def _binary(chance):
    """The table of a binary variable, from the chance of its state 1."""
    chance = np.asarray(chance, dtype=np.float64)
    return np.stack([1 - chance, chance], axis=-1)


def no_effect():
    """Ten binary confounders push the treatment and the outcome the same way."""
    covariates = every_combination([2] * 10)
    score = (covariates - 0.5) @ np.linspace(0.4, 0.8, 10)
    return [Population(covariates, expit(score), expit(score - 0.2), expit(score - 0.2)).design(DIFFERENCE, 20_000)]


def large_effect():
    """An effect of 0.5, additive in the risk, with about four rows in each context."""
    covariates = every_combination([2] * 8)
    burden = covariates.mean(axis=1)
    risk = 0.08 + 0.34 * burden
    return [Population(covariates, 0.15 + 0.7 * burden, risk, risk + 0.5).design(DIFFERENCE, 2000)]


def _rare_risk():
    """A risk of 0.005 in 5,000 rows: about a dozen treated events over 120 contexts."""
    covariates = every_combination([30, 4])
    site, grade = covariates.T
    risk = np.exp(0.3 * np.cos(site) + 0.2 * grade)
    risk *= 0.005 / risk.mean()
    return Population(covariates, expit(0.3 * np.cos(site) + 0.2 * (grade - 1.5)), risk, risk).design(RISK, 5000)


def one_blank_cell():
    """One blank cell carries almost no information, and so must change almost nothing."""
    complete = _rare_risk()

    def simulate(rng):
        rows = complete.simulate(rng)
        return rows.assign(Z0=rows["Z0"].mask(rows.index == 0))

    return [replace(complete, simulate=simulate)]


def needless_latent():
    """The same risk, with a hidden cause that the diagram allows and the truth lacks."""
    complete = _rare_risk()
    return [replace(complete, diagram=f"{complete.diagram}; Z1 <-> Y")]


def rare_ratio():
    """A risk ratio of 1, with a 1% outcome and about an eighth of the rows treated."""
    covariates = every_combination([2] * 4)
    score = (covariates - 0.5) @ [0.6, 0.5, 0.5, 0.4]
    risk = 0.01 * np.exp(score) / np.exp(score).mean()
    return [Population(covariates, expit(score - 2), risk, risk).design(RATIO, 2000)]


def never_treated():
    """A risk ratio of 1, with a 1% outcome, where 4% of the population is never treated."""
    population = Population(every_combination([3]), np.array([0.4, 0.6, 0.0]), 0.01, 0.01, np.array([48, 48, 4]))
    return [population.design(RATIO, 100_000)]


def dependent_covariates():
    """Three covariates of eight states nearly copy each other, and the diagram has no edge between them."""
    covariates = every_combination([8] * 3)
    first, second, third = covariates.T
    shares = np.exp(-1.5 * np.abs(first - second) - 1.5 * np.abs(second - third))
    score = (covariates.mean(axis=1) - 3.5) / 3.5
    untreated = expit(score - 1 + 0.3 * np.abs(first - third))
    treated = expit(logit(untreated) + 1.2 - 0.5 * np.abs(first - second))
    return [Population(covariates, expit(1.2 * score), untreated, treated, shares).design(DIFFERENCE, 4000)]


def trial():
    """A randomised trial that records six risk factors of three states."""
    covariates = every_combination([3] * 6)
    score = (covariates - 1) @ np.linspace(0.2, 0.7, 6) - 1.5
    design = Population(covariates, 0.5, expit(score), expit(score + 0.8)).design(DIFFERENCE, 2000)
    return [replace(design, diagram=f"{{X {' '.join(design.adjust_for)}}} -> Y")]


def validation_subsample():
    """A confounder is measured in 200 rows of 5 million, and the table holds counts."""
    total, measured = 5_000_000, 200
    untreated, treated = np.array([0.15, 0.4]), np.array([0.35, 0.75])
    population = Population(every_combination([2]), np.array([0.3, 0.7]), untreated, treated, np.array([0.55, 0.45]))
    joint = population.joint

    def simulate(rng):
        full = pd.DataFrame(every_combination([2, 2, 2]), columns=["Z0", "X", "Y"])
        full["count"] = rng.multinomial(measured, joint.ravel())
        rest = pd.DataFrame(every_combination([2, 2]), columns=["X", "Y"])
        rest["count"] = rng.multinomial(total - measured, joint.sum(axis=0).ravel())
        return pd.concat([full, rest], ignore_index=True)

    patterns = [((), measured / total), ((0,), 1 - measured / total)]
    variance = variance_with_blanks(joint, population.influence(DIFFERENCE), patterns) / total
    design = population.design(DIFFERENCE, total)
    return [replace(design, simulate=simulate, variance=variance, options={**design.options, "weights": "count"})]


def eight_rows():
    """A risk of 0.05 in eight rows. Two studies in three have no event at all."""
    return [Population(np.zeros((1, 0), dtype=int), 0.6, 0.05, 0.05).design(RISK, 8)]


def products():
    """Confounding by products of pairs, which have no main effects."""
    covariates = every_combination([2] * 8)
    signs = 2 * covariates - 1
    score = 0.5 * (signs[:, 0] * signs[:, 1] + signs[:, 2] * signs[:, 3]) + 0.2 * signs[:, 4:].sum(axis=1)
    return [Population(covariates, expit(score), expit(score - 0.5), expit(score)).design(DIFFERENCE, 3000)]


def parity():
    """Confounding by the parity of three covariates, which no pair of them shows."""
    covariates = every_combination([2] * 8)
    signs = 2 * covariates - 1
    score = 0.8 * signs[:, :3].prod(axis=1) + 0.15 * signs[:, 3:].sum(axis=1)
    return [Population(covariates, expit(score), expit(score), expit(score)).design(DIFFERENCE, 3000)]


def thirty_confounders():
    """Thirty dependent confounders of 2 to 4 states, and an effect that varies with two of them.

    The population is a fixed list of 200,000 units, so that its effect is an exact mean.
    """
    rng, units = np.random.default_rng(30), 200_000
    frailty = rng.normal(size=units)
    covariates = np.empty((units, 30), dtype=np.int8)
    exposure, prognosis = np.zeros(units), np.zeros(units)
    for column, size in enumerate([2, 3, 4] * 10):
        level = 0.6 * frailty + 0.8 * rng.normal(size=units)
        covariates[:, column] = np.digitize(level, np.linspace(-1.5, 1.5, size + 1)[1:-1])
        shared = rng.normal(0, 0.15, size) + 0.05 * np.arange(size)
        exposure += (shared + rng.normal(0, 0.1, size))[covariates[:, column]]
        prognosis += (shared + rng.normal(0, 0.1, size))[covariates[:, column]]
    prognosis -= prognosis.mean() + 0.7
    effect = 0.2 + 0.9 * covariates[:, 0] - 0.5 * (covariates[:, 2] == 3)
    population = Population(covariates, expit(exposure - exposure.mean()), expit(prognosis), expit(prognosis + effect))
    return [population.design(DIFFERENCE, 5000)]


def missing_at_random():
    """A tenth of the cells of eight confounders are blank, more often where treatment and outcome agree."""
    count, rows = 8, 3000
    covariates = every_combination([2] * count)
    score = (covariates - 0.5) @ np.linspace(0.3, 0.9, count)
    population = Population(covariates, expit(score), expit(score - 0.6), expit(score + 0.2))
    complete = population.design(DIFFERENCE, rows)
    rates = np.array([[0.13, 0.05], [0.05, 0.13]])  # (X, Y)

    def simulate(rng):
        table = complete.simulate(rng)
        for name in population.names:
            table[name] = table[name].mask(rng.random(rows) < rates[table["X"], table["Y"]])
        return table

    patterns = []
    for size in range(count + 1):
        chance = rates**size * (1 - rates) ** (count - size)
        patterns += [(blank, chance) for blank in itertools.combinations(range(count), size)]
    shape = [2] * (count + 2)
    influence = population.influence(DIFFERENCE).reshape(shape)
    bound = variance_with_blanks(population.joint.reshape(shape), influence, patterns)
    return [replace(complete, simulate=simulate, variance=bound / rows)]


def near_deterministic():
    """The outcome is a logical rule of the treatment and five confounders, broken one time in a hundred."""
    covariates = every_combination([2] * 5)
    flags = covariates.astype(bool).T
    untreated = flags[0] & flags[1]
    treated = untreated | (flags[2] & ~flags[3])
    propensity = np.where(flags[0] | flags[4], 0.9, 0.1)
    population = Population(covariates, propensity, 0.01 + 0.98 * untreated, 0.01 + 0.98 * treated)
    return [population.design(DIFFERENCE, 2000)]


def continuous_latent():
    """A front door whose hidden cause is normal, on a grid of 201 points, with four states elsewhere."""
    grid, levels = np.linspace(-4, 4, 201), np.arange(4)

    def near(centres):
        weights = np.exp(-0.5 * (levels - centres[..., None]) ** 2)
        return weights / weights.sum(axis=-1, keepdims=True)

    density = np.exp(-0.5 * grid**2)
    parents = {"U": (), "X": ("U",), "M": ("X",), "Y": ("M", "U")}
    tables = {
        "U": density / density.sum(),
        "X": near(1.5 + grid),
        "M": near(0.6 + 0.6 * levels),
        "Y": near(0.6 + 0.6 * levels[:, None] - grid),
    }
    return [contrast_design(Truth(parents, tables, ("U",), "X -> M -> Y; X <-> Y"), "X", "Y", 5000)]


def front_door_with_covariates():
    """A front door in which six binary covariates cause the treatment, the mediator and the outcome."""
    names = tuple(f"Z{number}" for number in range(6))
    score = ((every_combination([2] * 6) - 0.5) @ np.linspace(0.2, 0.7, 6)).reshape([2] * 6)
    sign = np.array([-1, 1])
    parents = dict.fromkeys(("U", *names), ()) | {"X": (*names, "U"), "M": (*names, "X"), "Y": (*names, "M", "U")}
    tables = {name: _binary(0.5) for name in ("U", *names)}
    tables["X"] = _binary(expit(score[..., None] + 1.1 * sign))
    tables["M"] = _binary(expit(0.5 * score[..., None] + 1.0 * sign))
    tables["Y"] = _binary(expit(score[..., None, None] + 0.8 * sign[:, None] + 1.1 * sign))
    text = f"X -> M -> Y; X <-> Y; {{{' '.join(names)}}} -> {{X M Y}}"
    return [contrast_design(Truth(parents, tables, ("U",), text), "X", "Y", 4000)]


def _small_study(sizes, rows):
    covariates = every_combination(sizes)
    score = 0.8 * (covariates / (np.array(sizes) - 1) - 0.5).sum(axis=1)
    return Population(covariates, expit(score), expit(score - 0.7), expit(score + 0.5)).design(DIFFERENCE, rows)


def fifty_rows():
    """Two binary confounders in 50 rows."""
    return [_small_study([2, 2], 50)]


def two_hundred_rows():
    """Four confounders of two or three states in 200 rows."""
    return [_small_study([2, 2, 3, 3], 200)]


def strong_models():
    """Six random diagrams with hidden confounders, on which every shortcut is far from the truth.

    Some have contexts that are all but impossible, where the efficient width is far above any useful one.
    """
    designs = []
    for seed, rows in enumerate([500, 5000] * 3):
        designs.append(contrast_design(*strong_model(np.random.default_rng([1, seed])), rows))
    return designs


def random_tables():
    """Each of 64 contexts has an effect of its own on both the treatment and the outcome, and about six rows."""
    covariates = every_combination([2] * 6)
    score = np.random.default_rng(1).normal(0, 0.8, len(covariates))
    return [Population(covariates, expit(score), expit(score - 0.5), expit(score + 0.3)).design(DIFFERENCE, 400)]


def threshold():
    """The treatment and the outcome both jump where the sum of six covariates passes a threshold."""
    covariates = every_combination([3] * 6)
    score = np.where(covariates.sum(axis=1) > 6, 0.8, -0.8)
    return [Population(covariates, expit(score), expit(score - 0.5), expit(1.5 * score + 0.3)).design(DIFFERENCE, 1500)]


def many_sites():
    """Eighty sites of unequal size differ in whom they treat and in their outcomes."""
    covariates = every_combination([80, 3])
    rng = np.random.default_rng(3)
    site, severity = covariates.T
    score = rng.normal(0, 0.6, 80)[site] + 0.5 * (severity - 1)
    shares = rng.uniform(1, 4, 80)[site]
    return [Population(covariates, expit(score), expit(score - 1), expit(score - 0.6), shares).design(DIFFERENCE, 3000)]


def opposite_effects():
    """The treatment helps one group and harms the other, and the first is treated far more often."""
    covariates = every_combination([2] * 7)
    group, score = covariates[:, 0] - 0.5, 0.4 * (covariates[:, 1:] - 0.5).sum(axis=1)
    treated = expit(score + 3 * group)
    return [Population(covariates, expit(score + 2 * group), expit(score), treated).design(DIFFERENCE, 1000)]


def strong_instruments():
    """Four covariates decide much of the treatment and nothing else. Four others confound."""
    covariates = every_combination([2] * 8)
    instruments, score = 0.9 * (covariates[:, :4] - 0.5).sum(axis=1), 0.5 * (covariates[:, 4:] - 0.5).sum(axis=1)
    population = Population(covariates, expit(instruments + score), expit(score - 1), expit(score - 0.5))
    return [population.design(DIFFERENCE, 1200)]


def worst_of_five():
    """Only the highest grade of five findings matters, to the treatment and to the outcome."""
    covariates = every_combination([4] * 5)
    shares = (0.45**covariates).prod(axis=1)
    score = 0.7 * (covariates.max(axis=1) - 2)
    population = Population(covariates, expit(score), expit(score - 0.5), expit(score), shares)
    return [population.design(DIFFERENCE, 2500)]


def ratio_with_twelve_confounders():
    """A risk ratio of 2, with a 5% outcome, whose risks multiply."""
    covariates = every_combination([2] * 12)
    score = (covariates - 0.5) @ np.linspace(0.1, 0.4, 12)
    risk = 0.04 * np.exp(score)
    return [Population(covariates, expit(score - 0.5), risk, 2 * risk).design(RATIO, 6000)]


@dataclass(frozen=True)
class Family:
    """A function that makes designs, and the half that it belongs to."""

    designs: Callable
    half: str

    @property
    def name(self):
        return self.designs.__name__.replace("_", "-")


FAMILIES = (
    Family(no_effect, TUNING),
    Family(large_effect, TUNING),
    Family(one_blank_cell, TUNING),
    Family(rare_ratio, TUNING),
    Family(trial, TUNING),
    Family(validation_subsample, TUNING),
    Family(products, TUNING),
    Family(front_door_with_covariates, TUNING),
    Family(two_hundred_rows, TUNING),
    Family(strong_models, TUNING),
    Family(dependent_covariates, TUNING),
    Family(eight_rows, TUNING),
    Family(parity, TUNING),
    Family(random_tables, TUNING),
    Family(threshold, TUNING),
    Family(needless_latent, HELD_OUT),
    Family(never_treated, HELD_OUT),
    Family(thirty_confounders, HELD_OUT),
    Family(missing_at_random, HELD_OUT),
    Family(near_deterministic, HELD_OUT),
    Family(continuous_latent, HELD_OUT),
    Family(fifty_rows, HELD_OUT),
    Family(many_sites, HELD_OUT),
    Family(opposite_effects, HELD_OUT),
    Family(strong_instruments, HELD_OUT),
    Family(worst_of_five, HELD_OUT),
    Family(ratio_with_twelve_confounders, HELD_OUT),
)
