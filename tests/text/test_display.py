"""How results and pictures show themselves."""

import causal_pp as cp


def test_results_display_themselves(front_door, tmp_path):
    truth, rows, model = front_door
    results = (
        model,
        cp.finite_id(truth.text, rows, do={"X": 0}),
        cp.check_diagram("X -> M -> Y", rows),
        model.query("P(Y)"),
    )
    assert all("<h4>" in result._repr_html_() for result in results)
    assert (
        model.diagram._repr_svg_().startswith("<svg")
        and r"\sum" in cp.identify(truth.text, "P(Y | do(X))")._repr_latex_()
    )
    model.plot_search().save(tmp_path / "search.png")
    assert (tmp_path / "search.png").read_bytes().startswith(b"\x89PNG")
