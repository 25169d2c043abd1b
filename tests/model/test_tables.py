"""Models from tables written by hand."""

import pytest

import causal_pp as cp


def test_tables_by_hand():
    tables = {"rain": {"no": 0.8, "yes": 0.2}, "wet": {"no": {False: 0.9, True: 0.1}, "yes": {True: 1.0}}}
    model = cp.CausalModel.from_tables("rain -> wet", tables)
    assert float(model.query("P(rain=yes | wet=True)")) == pytest.approx(0.2 / 0.28)
    again = cp.CausalModel.from_tables("rain -> wet", {name: model.table(name) for name in tables})
    assert again.table("wet").equals(model.table("wet"))
    with pytest.raises(cp.CausalError, match="probability zero"):
        model.do({"rain": "yes"}).query("P(rain | wet=False)")
    for bad, message in (({"wet": [0.5, 0.5]}, "shape"), ({"rain": {"no": 0.5, "yes": 0.2}}, "add up to 0.7")):
        with pytest.raises(cp.CausalError, match=message):
            cp.CausalModel.from_tables("rain -> wet", tables | bad)
