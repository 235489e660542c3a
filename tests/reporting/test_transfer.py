import numpy as np
import pytest

from rnli_jax.data.inputs import Inputs
from rnli_jax.data.labels import TWO_WAY
from rnli_jax.reporting import published
from rnli_jax.reporting.report import write_report
from tests.reporting.made_up import (
    answering,
    baselines,
    dataset,
    flat,
    make_run,
    method_grid,
    noisy,
    read_table,
    snli_inputs,
)

pytestmark = pytest.mark.usefixtures("drawn")

TRANSFER = {"report.study": "transfer"}
SWEEP = [*baselines(3), *method_grid("method1"), *method_grid("method2")]
SEEDED = [*baselines(6), *method_grid("method1", seeds=range(3)), *method_grid("method2", seeds=range(3))]
SKEWED = ["entailment", *["not_entailment"] * 4]
INPUTS = snli_inputs(
    [dataset("sick:dev"), dataset("joci:dev"), dataset("dpr:dev", labels=SKEWED)],
    [dataset("sick:test"), dataset("joci:test"), dataset("dpr:test", labels=SKEWED)],
)


def planted(settings, data):
    """Method 1 has a cell that is far better on SICK and a little on JOCI. Method 2 always says neutral."""
    if settings["method.name"] == "method2":
        return np.tile(np.float32([0, 1, 0]), (len(data), 1))
    best = (settings["method.alpha"], settings["method.beta"]) == (1.0, 0.2)
    margin = {"sick": 40, "joci": 12.5, "dpr": 0, "snli": -10}[data.name.partition(":")[0]]
    return answering(data, 50 + margin * best + [0, 2.5, -2.5, -5, -5, -5][settings["seed"]])


def by_target(folder, table, key="Target"):
    return {row[key]: row for row in read_table(folder, table)}


@pytest.fixture
def reported(tmp_path):
    folder = make_run(tmp_path, SEEDED, INPUTS, planted, config=TRANSFER, absent=["spr:test"], machine="an abacus")
    return folder, flat(write_report(folder))


def test_the_main_table_has_the_picks_the_spread_and_corrected_verdicts(reported):
    folder, text = reported
    rows = by_target(folder, "transfer")
    assert list(rows) == ["sick:test", "joci:test", "dpr:test"]
    sick, joci, dpr = rows.values()
    assert sick["Target (selection set)"] == "sick:dev"
    figures = ("Baseline: Accuracy", "Baseline: All seeds", "Baseline: All seeds (sd)", "Method 1: vs. baseline")
    assert [float(sick[key]) for key in figures] == pytest.approx([50, 47.5, 10**0.5, 40])
    # JOCI's gain is on about six premises, so it would be significant alone, and is not among three targets.
    p = float(joci["Method 1: vs. baseline (p)"])
    assert float(joci["Method 1: vs. baseline (corrected p)"]) == 2 * p > 0.05 > p
    assert "Significant gain: sick:test (+40.00). Not significant: joci:test (+12.50) and dpr:test (+0.00)." in text
    assert "**+40.00** (significant gain)" in (folder.path / "report" / "transfer.md").read_text(encoding="utf-8")
    assert (dpr["Method 2: Accuracy"], dpr["Majority rate"]) == ("80.0", "80.0")
    assert dpr["Method 2: Accuracy (note)"] == "nearly one class"
    assert "trained on 30 pairs of snli:train; 3 to 6 seeds per setting; an abacus" in text
    assert "selection set: sick:dev +- 2.50 [" in text
    assert "Method 1 has 4 settings of 3 seeds but the baseline only 6 seeds" in text


def test_with_one_seed_a_cell_the_differences_are_given_and_none_is_tested(tmp_path):
    folder = make_run(tmp_path, SWEEP, INPUTS, planted, config=TRANSFER)
    text = flat(write_report(folder))
    assert "Too few seeds to test: sick:test (+40.00)" in text
    assert "ignificant gain" not in text
    assert by_target(folder, "transfer")["sick:test"]["Method 1: vs. baseline (p)"] == ""


def test_every_table_has_the_same_baseline_and_the_mean_over_seeds(tmp_path):
    def logits(settings, data):
        return answering(data, 40 + 10 * settings["seed"] + 5 * (settings["method.name"] != "baseline"))

    inputs = snli_inputs(test=[dataset("sick:test", categories={"genre": ["a"] * 120})])
    folder = make_run(
        tmp_path, [*baselines(3), *method_grid("method1", seeds=range(3))], inputs, logits, config=TRANSFER
    )
    write_report(folder)
    for table in ("transfer", "in-domain"):
        assert read_table(folder, table)[0]["Method 1: vs. baseline"] == "5.0"
    assert float(read_table(folder, "categories-sick-test")[0]["Accuracy: Baseline"]) == pytest.approx(50)
    assert float(read_table(folder, "confusion-sick-test")[0]["Predicted: entailment"]) == 20


def test_the_offsets_explain_a_gain_that_comes_from_the_majority_class(reported):
    folder, text = reported
    assert by_target(folder, "transfer")["dpr:test"]["Method 2: vs. baseline (verdict)"] == "significant gain"
    best_seed, offsets = (row for row in read_table(folder, "controls") if row["Target"] == "dpr:test")
    assert best_seed["Method minus control: Method 2 (verdict)"] == "significant gain"
    assert (offsets["Accuracy"], offsets["Method minus control: Method 2"]) == ("80.0", "0.0")
    assert text.count("Also a significant gain over both controls: none.") == 1
    assert text.count("Also a significant gain over both controls: sick:test.") == 1


def test_the_picked_members_are_also_scored_in_domain(reported, drawn):
    rows = by_target(reported[0], "in-domain", "Selected for")
    assert [row["Method 1: vs. baseline"] for row in rows.values()] == ["-10.0", "-10.0", "0.0"]
    assert rows["sick:test"]["Published: Method 2"] == "-8.93"
    panel = next(each for each in drawn["alpha-beta"].panels if each.title == "Method 1 on sick:test")
    assert [[(cell.text, cell.outlined) for cell in row] for row in panel.cells] == [
        [("50.0", False), ("50.0", False)],
        [("90.0", True), ("50.0", False)],
    ]
    assert [point.y for point in drawn["transfer-margins"].series[0].points] == [40, 12.5, 0]


def test_published_figures_stand_beside_ours_and_an_absent_target_is_no_zero(reported):
    folder, text = reported
    rows = by_target(folder, "published")
    assert len(rows) == 12
    assert (rows["sick:test"]["This run: Method 1"], rows["sick:test"]["Published: Method 2"]) == ("40.0", "31.11")
    assert rows["sick:test"]["Comparability"].startswith("Not comparable")
    assert (rows["spr:test"]["This run: Baseline"], rows["spr:test"]["This run: Baseline (note)"]) == (
        "",
        "data not available",
    )
    assert rows["fnplus:test"]["This run: Baseline (note)"] == "not measured"
    assert "skipped and not scored: spr:test" in text


def test_the_published_columns_give_the_papers_own_summaries():
    names = published.targets(published.TABLE_2, [])
    gains = [sum(column[name] > 0 for name in names) for column in published.TABLE_2.on_target.values()]
    drops = [np.mean([column[name] for name in names[:-1]]) for column in published.TABLE_2.on_source.values()]
    assert gains == [9, 5]
    assert drops == pytest.approx([-1.11, -11.19], abs=0.01)
    strong = {name: published.BASELINE[name] + gain for name, gain in published.TABLE_3.on_target["method1"].items()}
    assert [strong[name] for name in ("snli:test", "sick:test", "spr:test")] == pytest.approx([82.40, 36.59, 58.68])


def test_the_strong_study_has_a_row_for_the_in_domain_set(tmp_path):
    folder = make_run(tmp_path, SWEEP[:7], INPUTS, planted, config={"report.study": "transfer_strong"})
    write_report(folder)
    assert "snli:test" in by_target(folder, "transfer")
    assert by_target(folder, "published")["snli:test"]["Published: Method 1"] == "-1.82"


def test_a_two_way_demo_says_what_it_is_and_shows_nothing_published(tmp_path):
    train, dev, select = (dataset(f"demo:{name}", labels=TWO_WAY) for name in ("train", "dev", "unbiased_dev"))
    inputs = Inputs(train, dev, [select], [dataset("demo:test"), dataset("demo:unbiased")])
    folder = make_run(tmp_path, SWEEP, inputs, lambda settings, data: noisy(settings, data, TWO_WAY), config=TRANSFER)
    assert "This is a demo" in write_report(folder)
    (row,) = read_table(folder, "transfer")
    assert (row["Target"], row["Target (selection set)"]) == ("demo:unbiased", "demo:unbiased_dev")
    assert float(row["Majority rate"]) == pytest.approx(200 / 3)
    assert not (folder.path / "report" / "published.csv").exists()


def test_a_shard_with_no_baseline_says_why_there_is_no_study(tmp_path):
    text = flat(write_report(make_run(tmp_path, SWEEP, INPUTS, config=TRANSFER, missing=[0, 1, 2, 5])))
    assert "The transfer study cannot be reported: it needs a finished baseline" in text
    assert "No results yet for 4 members: 0-2, 5." in text
    assert "Method 2 (alpha 1, beta 0.8)" in text
