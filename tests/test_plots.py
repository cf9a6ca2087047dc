import itertools

import numpy as np
import pytest

import jaxchin as jc
from tests import oracles
from tests.oracles import close

BUDGETS = np.geomspace(1e19, 1e26, 7)


def test_the_frontier_shows_the_median_its_band_the_runs_and_the_models(tmp_path):
    bands = jc.sensitivity(oracles.scattered_laws(301), BUDGETS)
    ax = jc.plot.frontier(bands, fitted_range=jc.preset().fitted_range)
    close(ax.lines[0].get_ydata(), bands.params[1], 0)
    edges = ax.collections[0].get_paths()[0].vertices[:, 1]
    close([edges.min(), edges.max()], [bands.params[0, 0], bands.params[2, -1]], 0)
    assert {text.get_text() for text in ax.texts} == set(jc.MODELS)
    jc.plot.save(ax, tmp_path / "frontier.png")
    assert {"1B", "100B"} <= {label.get_text() for label in ax.get_yticklabels()}
    with pytest.raises(ValueError, match="must end in"):
        jc.plot.save(ax, tmp_path / "frontier.bmp")


def test_bowls_have_a_curve_for_each_budget_with_its_optimum_lowest():
    curves = jc.split_at_size(np.geomspace(1e7, 1e13, 99), BUDGETS[:, None])
    *lines, optima = jc.plot.bowls(curves, jc.optimal_split(BUDGETS)).lines
    close([line.get_ydata().min() for line in lines], optima.get_ydata(), 1e-4)


def test_serving_draws_on_the_axes_given_and_keeps_a_load_of_zero():
    given = jc.plot.panels(2)[1]
    split = jc.optimal_split(5.76e23, inference_tokens=[1e13, 0, 1e12])
    assert jc.plot.serving(split, ax=given) is given
    close(
        given.lines[0].get_xydata(),
        [[0, 7.22487e10], [1e12, 5.011131e10], [1e13, 1.578904e10]],
        1e-5,
    )


def test_a_small_ladders_axes_are_its_own_and_the_legend_covers_nothing():
    bands = jc.sensitivity(oracles.scattered_laws(301), np.geomspace(1e17, 1e20, 7))
    ax = jc.plot.frontier(bands, fitted_range=jc.preset().fitted_range)
    assert ax.get_xlim()[1] < 2e20
    ax.figure.draw_without_rendering()
    assert ax.get_legend().get_window_extent().y0 >= ax.get_window_extent().y1


def test_the_tick_at_zero_keeps_clear_of_the_next():
    ax = jc.plot.serving(
        jc.optimal_split(1e25, inference_tokens=np.r_[0, np.geomspace(1e8, 1e16, 9)])
    )
    ax.figure.draw_without_rendering()
    boxes = [label.get_window_extent() for label in ax.get_xticklabels()]
    assert all(left.x1 + 5 < right.x0 for left, right in itertools.pairwise(boxes))


def test_a_lone_safe_range_is_drawn():
    table = {"budget": BUDGETS[:3], "quantile": [0.5] * 3, "params": [1.0] * 3}
    ax = jc.plot.safe_sizes(
        table | {"smallest": [0.9, np.nan, np.nan], "largest": [1.2, np.nan, np.nan]}
    )
    close(ax.collections[0].get_segments()[0][:, 1], [0.9, 1.2], 0)


def test_servings_wall_does_not_flatten_the_bowl():
    curves = jc.split_at_size(np.geomspace(1e9, 2.8799e10, 99), 5.76e23, inference_tokens=1e13)
    assert jc.plot.bowls(curves).get_ylim()[1] < 2.25 < 2.5 < curves.loss.max()
