"""A plug-in's run is reported from what `run.json` says of it, without the plug-in."""

import pytest

from rnli_jax.config import grid
from rnli_jax.reporting.report import write_report
from rnli_jax.runs.declarations import Declaration
from tests.reporting.made_up import answering, dataset, make_run, read_table, snli_inputs

pytestmark = pytest.mark.usefixtures("drawn")

TITLE = "<b>Mine</b> & co"
KEYS = {key: {"default": 0.5, "traced": True} for key in ("method.floor", "method.smoothing", "method.gamma")}
MINE = {"method.name": "mine"}
AXES = {"method.smoothing": [0.1, 0.2], "method.gamma": [1.0, 2.0]}


def plugin_run(path, sweep, title=TITLE, keys=KEYS, study="none", inputs=None):
    def logits(settings, data):
        return answering(data, 50 + 100 * settings["method.smoothing"] * (settings["method.name"] == "mine"))

    components = {
        "method": {"plain": Declaration("Plain", role="baseline"), "mine": Declaration(title, keys)},
        "model": {"cnn": Declaration("CNN", size_key="model.window")},
    }
    config = {**dict.fromkeys(KEYS, 0.5), "model.name": "cnn", "model.window": 3, "report.study": study}
    inputs = inputs or snli_inputs(test=[dataset("sick:test")])
    folder = make_run(path, sweep, inputs, logits, config=config, components=components)
    write_report(folder)
    return folder


def test_its_own_keys_title_its_settings_and_are_the_axes_of_its_heat_map(tmp_path, drawn):
    folder = plugin_run(tmp_path, [{"method.name": "plain"}, *grid(AXES, over=[MINE])])
    row = read_table(folder, "differences")[0]
    assert (row["Model"], row["Baseline"]) == (f"{TITLE} (floor 0.5, smoothing 0.1, gamma 1)", "Plain")
    figure = drawn["alpha-beta"]
    assert figure.title == "Accuracy by smoothing and gamma"
    assert [[cell.value for cell in row] for row in figure.panels[0].cells] == [[60, 60], [70, 70]]
    page = (tmp_path / "report.html").read_text()
    assert "CNN (model.window 3)" in page
    assert "&lt;b&gt;Mine" in page
    assert "<b>" not in page


def test_its_keys_do_not_make_the_baselines_differ(tmp_path):
    folder = plugin_run(tmp_path, grid(AXES, over=[{"method.name": "plain"}, MINE]), study="transfer")
    (row,) = read_table(folder, "transfer")
    assert row[f"{TITLE}: vs. baseline"] == "20.0"


def test_a_title_that_another_method_has_gains_the_name(tmp_path):
    folder = plugin_run(tmp_path, [{"method.name": "plain"}, MINE], title="Plain")
    models = {row["Model"] for row in read_table(folder, "confusion-sick-test")}
    assert models == {"Plain [plain]", "Plain [mine]"}


def test_a_method_with_one_key_gets_a_heat_map_of_one_column(tmp_path, drawn):
    sweep, keys = grid({"method.smoothing": [0.1, 0.2]}, over=[MINE]), {"method.smoothing": KEYS["method.smoothing"]}
    plugin_run(tmp_path, sweep, keys=keys, study="cross_validation", inputs=snli_inputs(test=[dataset("a.csv#fold0")]))
    (panel,) = drawn["cross-validation-map"].panels
    assert (panel.row_label, panel.rows) == ("method.smoothing", ["0.1", "0.2"])
    assert [cell.value for (cell,) in panel.cells] == [60, 70]
