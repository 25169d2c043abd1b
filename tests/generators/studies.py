"""Published tables of counts."""

import pandas as pd

INSTRUMENT_DIAGRAM = "Z -> X -> Y; X <-> Y"
ACE = "P(Y=1 | do(X=1)) - P(Y=1 | do(X=0))"


def table(names, counts, labels=None):
    """A table with a count for each combination of labels, which are 0 and 1 unless given."""
    cells = pd.MultiIndex.from_product(labels or [[0, 1]] * len(names), names=list(names))
    return pd.DataFrame({"count": counts}, index=cells).reset_index()


# Efron and Feldman (1991), as dichotomised by Balke and Pearl.
LIPID = table("ZXY", [158, 14, 0, 0, 52, 12, 23, 78])
# Sommer and Zeger (1991), in table 1 of Balke and Pearl (1997).
VITAMIN_A = table("ZXY", [74, 11514, 0, 0, 34, 2385, 12, 9663])
# The hypothetical example of Tian and Pearl (2000).
DRUG_SURVEY = table(["drug", "death"], [972, 28, 998, 2])
DRUG_TRIAL = table(["drug", "death"], [986, 14, 984, 16])
# Charig et al. (1986).
KIDNEY_STONES = table(
    ["size", "treatment", "success"],
    [6, 81, 36, 234, 71, 192, 25, 55],
    [["small", "large"], ["open", "percutaneous"], [0, 1]],
)
KIDNEY_DIAGRAM = "size -> treatment -> success; size -> success"
