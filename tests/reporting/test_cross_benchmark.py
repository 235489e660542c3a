import pytest

from rnli_jax.config import grid
from rnli_jax.data.inputs import Inputs
from rnli_jax.reporting.report import write_report
from tests.reporting.made_up import answering, dataset, make_run, read_table

SOURCES = {"snli:train": "snli:dev", "mnli:train": "mnli:dev_mismatched", "snli:train+mnli:train": "snli:dev"}


def test_drops_are_from_each_training_set_s_own_benchmark(tmp_path, drawn):
    tests = [dataset(name) for name in ("snli:test", "mnli:dev_matched", "sick:all")]
    inputs = {train: Inputs(dataset(train), dataset(dev), [], tests) for train, dev in SOURCES.items()}

    def logits(settings, data):
        at_home = data.name[:4] in settings["data.train"]
        return answering(data, 90 if at_home else {"hbmp": 50, "bert": 75}[settings["model.name"]])

    sweep = grid({"model.name": ["hbmp", "bert"], "data.train": list(SOURCES)})
    config = {"report.study": "cross_benchmark"}
    folder = make_run(tmp_path, sweep, lambda settings: inputs[settings["data.train"]], logits, config=config)
    assert "hbmp: -40.00 points." in write_report(folder)

    means = [
        [row["Model"], *(float(row[key]) for key in ("Train-test combinations", "This run", "Published"))]
        for row in read_table(folder, "mean-drops")
    ]
    # The paper's text gives 24.4 and 22.5.
    assert means == [["hbmp", 5, -40, pytest.approx(-24.4, abs=0.05)], ["bert", 5, -15, pytest.approx(-22.5, abs=0.05)]]
    rows = {(row["Trained on"], row["Tested on"], row["Model"]): row for row in read_table(folder, "cross-benchmark")}
    assert len(rows) == 18
    assert float(rows["mnli:train", "snli:test", "bert"]["Published: Drop"]) == pytest.approx(-3.6)
    assert rows["snli:train+mnli:train", "mnli:dev_matched", "bert"]["This run: Drop"] in ("", "in domain")
    failures = read_table(folder, "failures-0-0")
    assert failures
    assert all(row["Label"] != row["Predicted: hbmp"] and "mnli:dev_matched" in row["Premise"] for row in failures)
    assert len(drawn["drops"].categories) == 5
