"""Reading a system's outputs, and joining them to the data."""

import csv
import gzip
import itertools
import json
import random
import statistics
import subprocess
import sys

import numpy as np
import openpyxl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import rnli_jax
from rnli_jax.data.labels import THREE_WAY
from rnli_jax.main import main

E, N, C = THREE_WAY
GOLD = [E, N, "-", C, E]
SAID = [E, C, N, C, E]  # three of the four labelled pairs are right
IDS = [f"q{number}" for number in (7, 30, 2, 11, 5)]
ORDER = ":labels=contradiction/entailment/neutral"
LOGITS = [[2.5 if name == said else -1.0 for name in (C, E, N)] for said in SAID]


def lines(rows):
    return "".join(f"{json.dumps(row)}\n" for row in rows)


def table(header, rows, mark=","):
    return "".join(f"{mark.join(map(str, row))}\n" for row in [*filter(None, [header]), *rows])


def write_data(path, labels, ids=None):
    rows = [{"premise": f"Premise {i}", "hypothesis": f"Claim {i}", "label": label} for i, label in enumerate(labels)]
    path.write_text(lines(rows if ids is None else [row | {"id": name} for row, name in zip(rows, ids, strict=True)]))
    return str(path)


@pytest.fixture
def score(tmp_path):
    def score(content, options="", gold=GOLD, ids=IDS):
        path = tmp_path / "said"
        if content is not None:
            path.write_bytes(content if isinstance(content, bytes) else content.encode())
        data = write_data(tmp_path / "data.jsonl", gold, ids)
        (row,) = rnli_jax.evaluate(predictions=f"{path}{options}", data=data)["rows"]
        return row["accuracy"]

    return score


BY_ID = list(zip(IDS, SAID, strict=True))
LOGITS_BY_ID = list(zip(IDS, LOGITS, strict=True))
NAMED = [dict(zip((C, E, N), row, strict=True)) for row in LOGITS]


@pytest.mark.parametrize(
    ("content", "options"),
    [
        (table(["pairID", "gold_label"], BY_ID[::-1]), ""),
        (gzip.compress(table(["uid", "prediction"], BY_ID[::-1], "\t").encode()), ""),
        (table(["id", "label", "pred"], zip(IDS, GOLD, SAID, strict=True)), ""),
        (table(["key", "bert"], BY_ID[::-1]), ":id=key:label=bert"),
        (table(["id", "prediction"], enumerate(SAID)), ":id=none"),
        (table(["id", "prediction"], BY_ID[:2]) + table(["id", "prediction"], BY_ID[3:]), ""),
        (table(["id", "run", "pred"], [(i, r, s if r else N) for i, s in BY_ID for r in (0, 1)]), ":where=run=1"),
        (table([], BY_ID[::-1]), ":columns=id/prediction"),
        (table(["index", "prediction"], enumerate([1, 0, 0, 1]), "\t"), ORDER),
        ("\n".join(SAID), ""),
        ("LABEL_1\nLABEL_0\nLABEL_0\nLABEL_1\n", ORDER),
        (table([], LOGITS, " "), ORDER),
        (table(["", 0, 1, 2], [[i, *row] for i, row in enumerate(LOGITS)]), ORDER),
        (table(["logit_0", "logit_1", "logit_2"], LOGITS), ORDER),
        (table([C, E, N], LOGITS, ";").replace(".", ","), ""),
        (table([f'"{name}"' for name in (C, E, N)], [[f'"{value}"' for value in row] for row in LOGITS]), ""),
        (table(["label", f"p_{C}", f"P({E})", f"p_{N}"], [[N, *row] for row in LOGITS]), ""),
        (table(["id", "logits"], [(name, np.array(row)) for name, row in LOGITS_BY_ID]), ORDER),
        (json.dumps(LOGITS), ORDER),
        (json.dumps(LOGITS[:2] + LOGITS[3:], indent=1).replace("-1.0", "-Infinity"), ORDER),
        (lines(LOGITS), ORDER),
        (json.dumps(SAID), ""),
        (json.dumps(dict(BY_ID[::-1])), ""),
        (json.dumps(dict(LOGITS_BY_ID[::-1])), ORDER),
        (json.dumps({"id": IDS[::-1], "logits": LOGITS[::-1]}), ORDER),
        (json.dumps({"model": "mine", "predictions": [{"id": i, "label": s} for i, s in BY_ID[::-1]]}), ""),
        (json.dumps([[{"label": k.upper(), "score": v} for k, v in row.items()] for row in NAMED]), ""),
        (lines({"label": said, "score": 0.9} for said in SAID), ""),
        (lines({"probabilities": row} for row in NAMED), ""),
        (lines({"out": {"best": said}} for said in SAID), ":label=out.best"),
    ],
    ids=itertools.count(),
)
def test_every_form_gives_the_same_score(score, content, options):
    assert score(content, options) == 75


def test_workbooks_and_parquet(score, tmp_path):
    book = openpyxl.Workbook()
    for row in [["id", C, E, N], *([name, *logits] for name, logits in LOGITS_BY_ID[::-1])]:
        book.active.append(row)
    book.save(tmp_path / "said")
    assert score(None) == 75
    pq.write_table(pa.table({"id": IDS[::-1], "logits": LOGITS[::-1]}), tmp_path / "said")
    assert score(None, ORDER) == 75


@pytest.mark.parametrize(
    ("content", "options", "named"),
    [
        (table(["id", "pred"], BY_ID[1:]), "", "missing a row for the id 'q7'"),
        (table(["id", "pred"], [*BY_ID, ("zz", E)]), "", "line 7: .* no pair with the id 'zz'"),
        (table(["id", "pred"], [*BY_ID, BY_ID[0]]), "", "line 7: the id 'q7' is repeated"),
        (table(["id", "pred"], [("", E), *BY_ID[1:]]), "", "line 2: this row has no id"),
        (table(["id", "pred"], [("q7", ""), *BY_ID[1:]]), "", "line 2: this row has no predicted label"),
        (table(["id", "pred"], [("q7", "entialment"), *BY_ID[1:]]), "", "line 2: 'entialment' is none of"),
        (table(["id", "bert"], BY_ID), "", ":label=NAME"),
        (table(["pred", "prediction"], BY_ID), "", "could be the prediction"),
        ("\n".join(SAID[:3]), "", "has 3 rows, but .* 4 labelled pairs, or 5"),
        ("0\n1\n2\n0\n", "", "line 1: '0' is none of .*:labels="),
        (json.dumps(LOGITS), "", "3 scores a row with no names.*:labels=contradiction/entailment/neutral"),
        (json.dumps(LOGITS), ":labels=entailment/not_entailment", "names 2 classes"),
        (json.dumps(LOGITS), ":labels=entailment/neutral/neutral", "overlap"),
        (json.dumps([*LOGITS[:4], [1, 2]]), ORDER, "item 5: this row has scores for"),
        (json.dumps([*LOGITS[:4], [1, 2, "x"]]), ORDER, "item 5: the score 'x' is not a number"),
        (
            table(["premise", "hypothesis", "pred"], [(f"Premise {i}", f"Claim {i}", E) for i in (0, 1, 4, 3)]),
            "",
            "line 4",
        ),
        ("", "", "holds no predictions"),
        ("[]", "", "holds no predictions"),
    ],
    ids=itertools.count(),
)
def test_a_fault_is_refused_by_name(score, content, options, named):
    with pytest.raises(rnli_jax.UserError, match=named):
        score(content, options)


def test_shuffled_ids_are_not_joined_by_order(score):
    assert score(table(["id", "pred"], [(f"ex{i}", said) for i, said in enumerate(SAID)]), ids=None) == 75
    with pytest.raises(rnli_jax.UserError, match="'ex2' is out of order"):
        score(table(["id", "pred"], [(f"ex{i}", SAID[i]) for i in (0, 1, 3, 2, 4)]), ids=None)


def test_a_label_column_beside_an_unknown_one_may_be_the_gold(score, capsys):
    score(table(["label", "bert"], [(E, E)] * 4))
    assert "'label' is taken for the predictions" in capsys.readouterr().err


def test_a_two_way_set_folds_the_best_class_and_not_the_probabilities(score):
    assert score(json.dumps([[0.3, 0.4, 0.3], [0.1, 0.3, 0.6]]), ORDER, [E, "not_entailment"], None) == 100
    assert score("[[0.2, 0.8], [3, 1]]", ":labels=non-entailment/entailment", [E, C], None) == 100


def test_a_tie_goes_to_the_first_column_and_nan_is_wrong(score, capsys):
    assert score("[[0.5, 0.5, 0], [0, 1, 1.000000001], [NaN, 1, 0], [1, 0, 0]]", ORDER, [C, N, E, C], None) == 75
    assert "1 row whose scores are not finite" in capsys.readouterr().err


def test_own_labels(score):
    gold = ["same", "different", "same", "same"]
    assert score("Same\ndifferent\ndifferent\nsame\n", "", gold, None) == 75
    assert score("[[0, 1], [1, 0], [1, 0], [0, 1]]", ":labels=different/same", gold, None) == 75
    assert score(table(["p_same", "p_different", "p_other"], [[1, 0, 2], *[[1, 0, 0]] * 3]), "", gold, None) == 50
    with pytest.raises(rnli_jax.UserError, match="'entailment' is none of"):
        score("pred\nentailment\nsame\nsame\nsame\n", "", gold, None)


@pytest.mark.parametrize("seed", range(24))
def test_the_join_finds_each_pairs_own_row_or_refuses(score, seed):
    rng = random.Random(seed)
    gold = [C, *rng.choices([*THREE_WAY, "-", ""], k=rng.randint(3, 25)), E]
    ids = [f"{rng.randrange(len(gold) if seed % 4 == 0 else 10**6):03}x" for _ in gold] if seed % 2 == 0 else None
    rows = [
        {"id": ids and ids[i], "premise": f"Premise {i}", "hypothesis": f"Claim {i}", "pred": rng.choice(THREE_WAY)}
        for i in range(len(gold))
    ]
    labelled = [row for row, label in zip(rows, gold, strict=True) if label in THREE_WAY]
    right = sum(row["pred"] == label for row, label in zip(rows, gold, strict=True))
    keys = ["id", "pred"] if seed % 4 else list(rows[0])  # only sentences tell repeated ids apart
    given = list(rng.choice([rows, labelled]))
    if ids:
        rng.shuffle(given)

    def scored(some):
        return score(lines({key: row[key] for key in keys} for row in some), "", gold, ids)

    assert scored(given) == pytest.approx(100 * right / len(labelled))
    victim = rng.choice(labelled)
    for faulty in ([row for row in (given if ids else labelled) if row is not victim], [*rows, victim]):
        with pytest.raises(rnli_jax.UserError, match=r"missing|repeated|extra"):
            scored(faulty)


def test_predictions_need_no_jax(tmp_path):
    (tmp_path / "said").write_text("\n".join(SAID))
    write_data(tmp_path / "data.jsonl", GOLD)
    code = (
        f"import os, sys; from rnli_jax.main import main; os.chdir({str(tmp_path)!r}); "
        "assert main('evaluate --predictions ./said --data data.jsonl --workdir out'.split()) == 0; "
        "assert main('report --workdir out'.split()) == 0; assert 'jax' not in sys.modules"
    )
    assert "75.00" in subprocess.run([sys.executable, "-c", code], check=True, capture_output=True, text=True).stdout


def test_mccoys_bert_on_hans_with_its_rows_shuffled(reference_dir, tmp_path):
    published = reference_dir / "oracles/predictions/mccoy_bert_hans.csv.gz"
    header, *rows = gzip.decompress(published.read_bytes()).decode().splitlines()
    random.Random(0).shuffle(rows)
    (tmp_path / "shuffled.csv").write_text("\n".join([header, *rows]))
    data = reference_dir / "data/hans_with_subcases/heuristics_evaluation_set.txt.gz"
    files = [f"--predictions={path}" for path in (published, tmp_path / "shuffled.csv")]
    assert main(["evaluate", *files, f"--data={data}:name=HANS", f"--workdir={tmp_path / 'out'}"]) == 0

    results = json.loads((tmp_path / "out/results.json").read_text())
    assert [round(row["accuracy"], 2) for row in results["rows"]] == [54.80, 54.80]
    (path,) = (tmp_path / "out/report").glob("heuristics-*.csv")
    cells = [
        (row["Heuristic"], round(float(row["Entailed"]), 2), round(float(row["Non-entailed"]), 2))
        for row in csv.DictReader(path.read_text().splitlines())
    ]
    assert cells == 2 * [("constituent", 98.44, 16.12), ("lexical_overlap", 94.64, 16.40), ("subsequence", 99.32, 3.86)]


@pytest.mark.slow
@pytest.mark.parametrize(
    ("data", "name", "expected"),
    [("hans", "hans", (62.31, 1.51, 60.55)), ("mnli:dev_mismatched", "mnli_mismatched", (84.89, 0.20, 84.86))],
)
def test_zhous_ten_seeds(reference_dir, monkeypatch, data, name, expected):
    monkeypatch.setenv("RNLI_DATA_DIR", str(reference_dir / "data"))
    files = [f"{reference_dir}/oracles/predictions/zhou/seed_{seed}/{name}.json.gz{ORDER}" for seed in range(1, 11)]
    scores = [row["accuracy"] for row in rnli_jax.evaluate(predictions=f"bert={','.join(files)}", data=data)["rows"]]
    assert (statistics.mean(scores), statistics.stdev(scores), scores[0]) == pytest.approx(expected, abs=0.0051)


@pytest.mark.parametrize(
    ("content", "options", "message"),
    [
        (table(["id", "p_ent", "p_neutral", "p_contradiction"], [[name, 1, 0, 0] for name in IDS]), "", "'ent'"),
        (table(["guid", "pred"], list(zip(IDS, SAID, strict=True))[::-1]), "", "another order. To join on 'guid'"),
        (table(["index", "pred"], list(enumerate(SAID))[::-1]), "", "'3' is out of order"),
        (table(["", "pred"], list(enumerate(SAID))[::-1]), "", "'3' is out of order"),
        (table(None, enumerate([0, 1, 1, 0, 1]), "\t"), ":labels=entailment/not_entailment", "counts its rows"),
    ],
)
def test_a_column_that_would_change_the_score_is_not_passed_over(score, content, options, message):
    with pytest.raises(rnli_jax.UserError, match=message):
        score(content, options)


def test_a_folder_follows_a_corrected_order_and_the_latest_baseline(tmp_path, capsys):
    data, folder = write_data(tmp_path / "data.jsonl", GOLD), tmp_path / "scores"
    (file := tmp_path / "logits.json").write_text(json.dumps(LOGITS))
    (gold := tmp_path / "gold.txt").write_text("\n".join(label for label in GOLD if label != "-"))
    for given in ([f"{file}:labels=e/n/c"], [f"{file}{ORDER}"], [f"gold={gold}", f"{file}{ORDER}"]):
        printed = rnli_jax.evaluate(folder, predictions=given, data=data)
    stored = json.loads((folder / "results.json").read_text())
    assert [row["accuracy"] for row in stored["rows"]] == [100, 75]
    assert stored["comparisons"][0]["points"] == printed["comparisons"][0]["points"] == -25
    assert "Check that they are not the gold labels" in capsys.readouterr().err
