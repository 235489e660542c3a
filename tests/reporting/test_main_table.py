"""A report's title, its opening sentences and its main table, on the page, in a terminal and in LaTeX."""

import re
import shutil
import subprocess
from urllib.parse import quote

import pytest

from rnli_jax.config import components, grid
from rnli_jax.data.inputs import Inputs
from rnli_jax.reporting.finished import FinishedRun
from rnli_jax.reporting.report import build_report, write_report
from rnli_jax.reporting.selection import Selection, on_every_set
from rnli_jax.reporting.studies.findings import Findings, Study
from rnli_jax.runs.declarations import Declaration
from rnli_jax.util import tables
from tests.reporting.made_up import BASELINE, answering, dataset, flat, hans, make_run, read_table, snli_inputs

pytestmark = pytest.mark.usefixtures("drawn")

POE = [{"method.name": "poe", "method.alpha": alpha} for alpha in (0.5, 1.0)]
# By alpha. The dev set prefers 0.5, and HANS prefers 1.
ACCURACY = {
    "snli:dev": {0: 80, 0.5: 75, 1: 60},
    "snli:test": {0: 80, 0.5: 77.5, 1: 60},
    "hans:test": {0: 50, 0.5: 75, 1: 90},
}


def logits(settings, data):
    return answering(data, ACCURACY[data.name][settings["method.alpha"]] + 2.5 * (settings["seed"] - 1))


def swept(path, settings=(BASELINE, *POE), seeds=(0, 1, 2), inputs=None, **facts):
    return make_run(path, grid({"seed": seeds}, over=settings), inputs or snli_inputs(test=[hans()]), logits, **facts)


def opening(folder):
    return " ".join(build_report(FinishedRun(folder)).opening)


def test_it_says_what_won_by_how_much_and_at_what_cost(tmp_path):
    report = build_report(FinishedRun(swept(tmp_path)))
    assert (
        report.title == "Product of experts against Baseline: trained on snli:train, tested on snli:test and hans:test"
    )
    lead, noise, cost, picked = report.opening
    assert (
        lead
        == "Product of experts (alpha 0.5) scores highest on hans:test: 75.00, which is 25.00 points above Baseline."
    )
    assert noise.startswith("That is more than seed noise (corrected p")
    assert cost.startswith(
        "In domain, Product of experts (alpha 0.5) costs 2.50 points on snli:test, which is not clearly"
    )
    assert picked == "Product of experts (alpha 0.5) was selected among 2 settings on snli:dev."
    assert all(section.folded for section in report.sections)


def test_the_main_table_has_the_selected_setting_and_not_the_best_on_a_test_set(tmp_path):
    text = write_report(folder := swept(tmp_path))
    assert (tmp_path / "report/main.md").read_text(encoding="utf-8").splitlines()[2:7] == [
        "| Method | snli:test | hans:test |",
        "| :--- | ---: | ---: |",
        "| Baseline | **80.00 ± 2.50** | 50.00 ± 2.50 |",
        "| Product of experts (alpha 0.5) | 77.50 ± 2.50 | **75.00 ± 2.50** |",
        "| Majority rate | 33.33 | 50.00 |",
    ]
    assert "Baseline *80.00 +- 2.50 50.00 +- 2.50" in flat(text)
    row = read_table(folder, "main-heuristics-hans-test")[1]
    cells = {key: float(value) for key, value in row.items() if key.endswith(("overlap", "subsequence"))}
    assert cells == {
        "Entailed: lexical overlap": 100,
        "Entailed: subsequence": pytest.approx(100 * (14 + 15 + 17) / 90),
        "Non-entailed: lexical overlap": 100,
        "Non-entailed: subsequence": pytest.approx(100 * (13 + 15 + 16) / 90),
    }


def test_a_long_name_breaks_at_its_marks_in_latex(tmp_path):
    folder = make_run(tmp_path, [BASELINE], snli_inputs(test=[dataset("mine.csv#test#sample#hard_hypothesis")]))
    write_report(folder)
    assert all(word in (tmp_path / "report/main.tex").read_text() for word in ("sample", "hard", "hypothesis"))


def test_one_seed_is_never_more_than_noise(tmp_path):
    assert "cannot be told from seed noise" in opening(swept(tmp_path, seeds=[1]))


def test_a_baseline_that_wins_is_said_to(tmp_path):
    text = opening(swept(tmp_path, [BASELINE, POE[1]], inputs=snli_inputs()))
    assert text.startswith("Baseline scores highest on snli:test: 80.00, which is 20.00 points above the next best, P")


def test_a_setting_that_was_picked_on_a_test_set_is_not_crowned_silently(tmp_path):
    folder = swept(tmp_path / "a", inputs=Inputs(dataset("snli:train"), hans(), [], [hans()]))
    assert "Product of experts (alpha 1) was picked on hans:test, so its score there is too high." in opening(folder)
    write_report(folder)
    assert read_table(folder, "main")[1]["hans:test (note)"] == "picked on this set"
    assert "best of 2 by their test scores" in opening(swept(tmp_path / "b", POE))


def test_rows_tell_bias_models_apart_even_if_older_members_name_none(tmp_path):
    biases = [{}, *({"method.bias": each} for each in ("overlap", "/home/me/a/s.csv", "/home/me/b/s.csv"))]
    folder = swept(tmp_path, [BASELINE, *(POE[0] | each for each in biases)], seeds=[0])
    write_report(folder)
    assert [row["Method"] for row in read_table(folder, "main")[1:-1]] == [
        f"Product of experts (bias {each})" for each in ("hypothesis", "overlap", "a/s.csv", "b/s.csv")
    ]
    assert "/home/me" not in (tmp_path / "report.html").read_text()


def test_a_study_may_supply_the_opening_and_the_rows(tmp_path, monkeypatch):
    def study(run):
        return Findings("Mine", opening=["So."], rows=on_every_set(run, Selection("Strong", [6, 7, 8], run.sets[0])))

    monkeypatch.setitem(components._REGISTRY, ("study", "mine"), components.Component("study", "mine", Study(study)))
    folder = swept(tmp_path, config={"report.study": "mine"})
    assert write_report(folder).endswith("\n\nSo.")
    rows = [(row["Method"], row["hans:test"]) for row in read_table(folder, "main")]
    assert rows == [("Strong", "90.0"), ("Majority rate", "50.0")]


HOSTILE = [r"\input{x} $a_b^c$ & 5% #1 ~ <|> -- `", "W" * 150, "新闻 Ελληνικά ą «é» 🙂", r"[1]* \fi}\end{document}"]


def wide_run(path, odd_names=()):
    """Eight methods on twelve sets."""
    titles = [*odd_names, *(f"Product of experts, kind {number}" for number in range(8 - len(odd_names)))]
    names = [*odd_names, *(f"mnli_{number}:dev_mismatched" for number in range(11 - len(odd_names)))]
    tests = [dataset(f"{number}.csv:name={quote(name)}", 30) for number, name in enumerate(names)]
    methods = {f"m{number}": Declaration(title) for number, title in enumerate(titles)}
    sweep = grid({"method.name": list(methods), "seed": [0, 1]})
    return make_run(path, sweep, snli_inputs(test=tests), components={"method": methods}, machine=" ".join(odd_names))


@pytest.mark.parametrize("columns", [40, 80])
def test_every_table_fits_the_window_and_loses_no_figure(tmp_path, monkeypatch, columns):
    monkeypatch.setenv("COLUMNS", str(columns))
    text = write_report(folder := wide_run(tmp_path, HOSTILE))
    assert max(map(tables.width, text.splitlines())) <= columns
    means = [float(row[key]) for row in read_table(folder, "main")[:8] for key in row if f"{key} (sd)" in row]
    assert len(means) == 8 * 12
    assert all(f"{mean:.2f} +- " in flat(text) for mean in means)


def test_a_table_that_is_continued_repeats_its_names(monkeypatch):
    monkeypatch.setenv("COLUMNS", "30")
    text = tables.table(["set", "a" * 12, "b" * 12, "c"], [["x", "1", "2", "3"]])
    assert [flat(line) for line in text.splitlines()] == [f"set {'a' * 12}", "x 1", "", f"set {'b' * 12} c", "x 2 3"]


PAPER = r"""\documentclass[twocolumn]{article}\usepackage{booktabs,graphicx}
\begin{document}See Table~\ref{tab:main}.\input{main}\input{main-heuristics-hans-test}\typeout{The end}\end{document}"""


def compiled(path):
    """The log of a compilation in which everything fits."""
    command = ["pdflatex", "-interaction=nonstopmode", "-halt-on-error", "-no-shell-escape", path.name]
    done = subprocess.run(command, cwd=path.parent, capture_output=True, text=True, errors="replace")
    assert done.returncode == 0, done.stdout
    assert not re.search("Overfull|too large|Missing character", path.with_suffix(".log").read_text(errors="replace"))
    return done.stdout


@pytest.mark.slow
@pytest.mark.skipif(not shutil.which("pdflatex"), reason="there is no pdflatex on PATH")
class TestLatex:
    @pytest.mark.parametrize("odd_names", [(), HOSTILE], ids=["plain", "hostile"])
    def test_eight_methods_on_twelve_sets_compile_as_they_are_on_one_page(self, tmp_path, odd_names):
        write_report(wide_run(tmp_path, odd_names))
        assert "(1 page," in compiled(tmp_path / "report/main.tex")

    def test_the_tables_can_be_input_into_a_paper(self, tmp_path):
        write_report(swept(tmp_path))
        (tmp_path / "report/paper.tex").write_text(PAPER)
        assert "The end" in compiled(tmp_path / "report/paper.tex")
