"""A file's own ids, splits, nesting and labels, and the options that choose among them."""

import json
import re

import pytest

from rnli_jax.config import defaults
from rnli_jax.config.config_dict import as_settings
from rnli_jax.data import format1, summary
from rnli_jax.data.inputs import load_inputs, load_labelled
from rnli_jax.data.label_names import NLI_LABELS
from rnli_jax.data.sources import load_dataset
from rnli_jax.util.errors import UserError
from tests.data.writers import as_json_lines, as_workbook, parquet_of, table_of


def lines_of(items):
    return "".join(json.dumps(item) + "\n" for item in items)


def workbook_of(items):
    return as_workbook({"Pairs": [list(items[0]), *(list(item.values()) for item in items)]})


def items(count=3, labels=NLI_LABELS[:3], **columns):
    """Each column's values repeat down the rows."""
    columns = {"label": labels, **columns}
    return [
        {"premise": f"P {row}", "hypothesis": f"H {row}"}
        | {key: each[row % len(each)] for key, each in columns.items()}
        for row in range(count)
    ]


def saved(tmp_path, rows, name="pairs.csv"):
    (tmp_path / name).write_text(table_of(rows))
    return str(tmp_path / name)


def settings(**data):
    return as_settings(defaults("small")) | {f"data.{key}": value for key, value in data.items()}


WRITERS = pytest.mark.parametrize("write", [table_of, lines_of, json.dumps, parquet_of, workbook_of])


@WRITERS
def test_an_id_is_found_or_named_and_stays_text(read, write):
    for name in ("id", "uid", "pairID", "idx"):
        assert read.pairs(write(items(2, **{name: ["007", "1e3"]}))).ids == ["007", "1e3"]
    assert read.pairs(write(items(2, idx=[0, 1], key=["a", "b"])), ":id=key").ids == ["a", "b"]
    assert read.pairs(write(items(2, idx=[0, 1]))).ids == ["0", "1"]
    assert read.pairs(write(items())).ids is None
    with pytest.raises(UserError, match="no field is called key"):
        read(write(items()), ":id=key")


def test_an_id_stays_with_its_pair_through_dropping_joining_and_the_cache(tmp_path):
    first = saved(tmp_path, items(labels=["e", "-", "c"], id=["007", "8", "9"]))
    for _ in range(2):
        pairs = load_dataset(f"{first}+{saved(tmp_path, items(1), 'plain.csv')}").take([1, 2, 0]).pairs
        shown = [(row.get("id"), row["premise"]) for row in summary.rows(pairs)]
        assert shown == [("9", "P 2"), (None, "P 0"), ("007", "P 0")]


@WRITERS
def test_where_keeps_only_the_rows_asked_for(read, write):
    content = write(items(6, language=["es", "en", "de"], round=[1, 2]))
    assert read.pairs(content, ":where=Language=ES").premises == ["P 0", "P 3"]
    assert read.pairs(content, ":where=language=es").dropped == {"another language": 4}
    assert read.pairs(content, ":where=language=es/de:where=round=1").premises == ["P 0", "P 2"]
    with pytest.raises(UserError, match=r"has language=fr. Its values are \['es', 'en', 'de'\]"):
        read(content, ":where=language=es/fr")
    with pytest.raises(UserError, match="no field is called tongue"):
        read(content, ":where=tongue=es")


def test_rows_that_where_leaves_out_need_no_known_label_but_show_that_a_set_is_three_way(read):
    assert len(read(table_of(items(2, labels=["e", "?"], part="ab")), ":where=part=a")) == 1
    assert len(read(table_of(items(part="aab")), ":where=part=a")) == 2
    assert not read.warnings


@pytest.mark.parametrize("write", [lines_of, json.dumps, lambda rows: json.dumps({"tasks": rows}), parquet_of])
@pytest.mark.parametrize("count", [1, 2])
def test_any_column_may_be_a_path(read, write, count):
    row = {
        "data": {"premise": "P", "texts": ["x", "H"], "key": "007", "lang": "es"},
        "votes": [{"choice": ["Neutral"]}],
    }
    options = ":premise=data.premise:hypothesis=data.texts.1:label=votes.0.choice.0:id=data.key:where=data.lang=es"
    assert read(write([row] * count), options) == [("P", "H", "neutral")] * count
    assert read.pairs(write([row] * count), options).ids == ["007"] * count
    with pytest.raises(UserError, match=r"no field is called votes\.1\.choice.* votes\.0\.choice\.0"):
        read(write([row] * count), options.replace("votes.0", "votes.1"))


@pytest.mark.parametrize("write", [lines_of, json.dumps, parquet_of])
def test_a_nested_file_without_paths_shows_them(read, write):
    row = {"data": {"premise": "P", "hypothesis": "H"}, "votes": [{"choice": ["Neutral"]}]}
    with pytest.raises(UserError, match=r"data\.premise, data\.hypothesis, votes\.0\.choice\.0"):
        read(write([row] * 2))


@WRITERS
def test_two_label_columns_must_agree(read, write):
    assert [row[2] for row in read(write(items(gold_label=["E", "n", "contradicts"])))] == list(NLI_LABELS[:3])
    with pytest.raises(UserError, match=r"the labels differ, and both 'label' and 'gold_label'.*:label=label"):
        read(write(items(gold_label=["e", "n", "n"])))


@pytest.mark.parametrize(
    "meanings",
    [
        {1: "entailment", 0: "not_entailment"},
        {1: "entailment", 0: "neutral", -1: "contradiction"},
        {1.0: "entailment", -1.0: "not_entailment"},
        {0: "entailment", 1: "neutral", 2: "contradiction"},
        {1: "entailment", 2: "neutral", 3: "contradiction"},
        {True: "entailment", False: "not_entailment"},
        {"Y": "entailment", "N": "not_entailment"},
        {"1": "entailment", "0": "neutral", "\N{MINUS SIGN}1": "contradiction"},
        {"entailmnet": "entailment", "neutral": "neutral", "contradiction (hard)": "contradiction"},
    ],
    ids=str,
)
def test_the_advice_for_unknown_labels_can_be_pasted(read, meanings):
    content = as_json_lines([("P", "H", written) for written in meanings])
    with pytest.raises(UserError) as refusal:
        read(content)
    (advice,) = re.findall(r":labels=\S+", str(refusal.value))
    assert [label for _, _, label in read(content, advice)] == list(meanings.values())
    assert not read.warnings


@pytest.mark.parametrize(
    ("labels", "advice"),
    [
        (["entailment", "not_contradiction"], "notcontradiction=NAME"),
        (["entailed", "unentailed"], "unentailed=NAME"),
        ([-1, 1, 2], "-1=NAME/1=NAME/2=NAME"),
        (["entailment", "नहीं", "हाँ"], "नहीं=NAME/हाँ=NAME"),
    ],
)
def test_the_advice_guesses_no_meaning_that_merges_or_drops_a_class(read, labels, advice):
    with pytest.raises(UserError, match=f":labels={advice}\n"):
        read(table_of(items(6, labels=labels)))


def test_a_rare_minus_one_is_no_class(read):
    with pytest.raises(UserError, match=r":labels=0=not_entailment/1=entailment\n"):
        read(table_of(items(41, labels=[0, 1] * 20 + [-1])))


def test_three_names_for_two_values_are_questioned(read):
    read(table_of(items(labels=[0, 1])), ":labels=entailment/neutral/contradiction")
    assert re.search("has no label 2.*:labels=0=not_entailment/1=entailment", read.warnings)


def test_a_set_without_contradiction_is_two_way_and_says_so(tmp_path, capsys):
    path = saved(tmp_path, items(40, labels=["entailment", "neutral"]))
    assert {NLI_LABELS[label] for label in load_labelled(path).labels} == {"entailment", "not_entailment"}
    assert "so it is two-way" in capsys.readouterr().err
    assert set(load_labelled(f"{path}:labels=neutral=neutral").pairs.written_labels) == set(NLI_LABELS[:2])
    assert format1.load_inputs(settings(train=path), load_labelled).classes == NLI_LABELS[:3]


def numbers(dataset):
    return {int(premise.split()[1]) for premise in dataset.pairs.premises}


@pytest.mark.parametrize(
    "column",
    [
        {"split": ["train", "train", "dev", "test"]},
        {"Set": ["TRAIN", "TRAIN", "TRIAL", "TEST"]},
        {"type": ["tr", "tr", "eval", "holdout"]},
        {"group": ["a", "b"], "original_split": ["trainSet", "trainSet", "devSet", "testSet"]},
        {"set": ["A", "B"], "subset": ["train", "train", "val", "test"]},
        {"partition": ["train_r1", "training", "validation", "test-ood"]},
    ],
)
def test_a_files_own_splits_are_used_as_such(tmp_path, column):
    path = saved(tmp_path, items(40, **column))
    dev, test = set(range(2, 40, 4)), set(range(3, 40, 4))
    for named in ({}, {"dev": path, "test": (path,)}):
        inputs = load_inputs(settings(train=path, **named))
        assert [numbers(each) for each in (inputs.dev, *inputs.test)] == [dev, test]
        assert numbers(inputs.train) == set(range(40)) - dev - test
    assert numbers(format1.load_inputs(settings(train=path), load_labelled).train) & test


def test_a_split_that_a_file_lacks_is_held_out_of_its_training_rows(tmp_path):
    inputs = load_inputs(settings(train=saved(tmp_path, items(200, split=["train", "test"]))))
    assert numbers(inputs.test[0]) == set(range(1, 200, 2))
    assert sorted([*numbers(inputs.train), *numbers(inputs.dev)]) == list(range(0, 200, 2))


def test_rows_that_are_chosen_by_split_are_used_as_they_are(tmp_path):
    path = saved(tmp_path, items(30, labels="eenc", split=["train", "dev", "test"]))
    inputs = load_inputs(settings(train=f"{path}:where=split=train/dev", dev="demo:dev", test=("demo:test",)))
    assert numbers(inputs.train) == set(range(30)) - set(range(2, 30, 3))


@pytest.mark.parametrize(
    ("values", "message"),
    [(["train", "extra"], "'extra'"), (["train", ""], "empty"), (["dev", "test"], "No row .* split train")],
)
def test_splits_that_leave_a_doubt_are_refused(tmp_path, values, message):
    with pytest.raises(UserError, match=f"{message}.*:where=split="):
        load_inputs(settings(train=saved(tmp_path, items(40, split=values))))


def test_a_column_that_only_looks_like_a_split_is_none(read):
    assert read.pairs(table_of(items(subset=["stress_test", "easy", "hard"]))).tags == {}
    assert not read.warnings
    assert read.pairs(table_of(items(split=[0, 1, 2]))).tags == {}
    assert "add :where=split=VALUE" in read.warnings


def test_choosing_by_another_column_leaves_the_splits_in_force(read):
    content = table_of(items(split=["train", "test"], source=["train", "test"]))
    assert read.pairs(content, ":where=source=train/test").tags["split"] == ["train", "test", "train"]


def test_the_summary_shows_splits_and_ids(tmp_path):
    text = summary.dataset_text(load_dataset(saved(tmp_path, items(split=["train", "test"], id=["007", "8", "9"]))))
    assert "Its own splits\n  train 2, test 1\n\nIds\n  007, 8, 9" in text


def test_where_tells_numbers_apart_as_written_but_not_accents(read):
    content = table_of(items(x=["1.1", "1.10", "e\u0301te\u0301"]))
    assert read.pairs(content, ":where=x=1.1/\xc9t\xe9").premises == ["P 0", "P 2"]


def test_a_list_deep_in_a_document_is_found_or_named(read):
    assert len(read(json.dumps({"version": 1, "data": {"items": items()}}))) == 3
    content = json.dumps({"data": {"train": items(3), "test": items(2)}})
    with pytest.raises(UserError, match=r":member=data\.train"):
        read(content)
    assert len(read(content, ":member=data.test")) == 2


def test_ids_in_json_are_as_written(read):
    assert read.pairs(lines_of(items(2, id=[1.1, 2])).replace('"id": 2', '"id": 1.10')).ids == ["1.1", "1.10"]
    assert read.pairs(json.dumps(dict(zip("ab", items(2), strict=True)))).ids == ["a", "b"]


def test_short_names_are_not_taken_from_columns_of_numbers(read):
    with pytest.raises(UserError, match="no field is called premise"):
        read("p,sentence,hypothesis,label\n0.93,A dog runs.,It moves.,neutral\n")
    assert read("premise,hypothesis,entailment,neutral,contradiction\nP,H,.1,.2,.7\n") == [("P", "H", None)]


def test_markup_in_a_table_is_text_and_a_text_in_two_elements_is_whole(read):
    assert read("<p><b>P</b></p>\tH\tneutral\n") == [("<p><b>P</b></p>", "H", "neutral")]
    assert read('<a><pair value="TRUE"><t>P.</t><t>Q.</t><h>H</h></pair></a>') == [("P. Q.", "H", "entailment")]


def test_a_file_too_small_to_split_names_the_keys_that_help(tmp_path):
    rows = [row | {"premise": "One premise."} for row in items(20)]
    with pytest.raises(UserError, match=r"too small to split.*data\.dev and data\.test"):
        load_inputs(settings(train=saved(tmp_path, rows)))
