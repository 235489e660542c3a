"""Label sets in the user's own words: how they are read, joined and matched to a model's classes."""

import json
import re
import unicodedata

import pytest
from hypothesis import given
from hypothesis import strategies as st

from rnli_jax.audit.folder import json_lines, spec_options
from rnli_jax.data.dataset import Dataset
from rnli_jax.data.inputs import load_inputs, load_labelled
from rnli_jax.data.label_names import NLI_LABELS, label_key
from rnli_jax.data.labels import THREE_WAY, check_labels, to_classes
from rnli_jax.data.options import typed
from rnli_jax.data.pairs import Pairs
from rnli_jax.data.sources import load_dataset
from rnli_jax.main import main
from rnli_jax.util.errors import UserError
from tests.data.test_conventions import WRITERS, items, saved, settings
from tests.data.test_properties import seeded
from tests.data.writers import as_json_lines, table_of

STANCE = ("Con", "Mixed", "neutral", "Off topic", "Pro")
AWKWARD = ["<b>", "=1+1", 'a, "b"', "and/or", "50% & $_#\\", "x:y=z", "Café", "हाँ", "A-", "A"]
ORDINARY = [*STANCE, *AWKWARD, "yes", "NONE", "entertainment"]
NEEDS_OPTION = ["true", "false", "0", "-1", "NA", "entails", "?"]


def file_of(labels):
    return as_json_lines([(f"P {row}", "H", label) for row, label in enumerate(labels)])


@st.composite
def respelt(draw, label):
    spelling = draw(st.sampled_from([str, str.upper, str.lower]))(label)
    spelling = spelling.replace("f t", draw(st.sampled_from(["f t", "f_t", "f-t", "f\xa0 t", "ft"])))
    padding = draw(st.sampled_from(["", " ", "\u200b"]))
    return unicodedata.normalize(draw(st.sampled_from(["NFC", "NFD"])), spelling) + padding


@seeded
@given(st.lists(st.sampled_from(ORDINARY), min_size=2, max_size=8, unique=True), st.data())
def test_neither_the_spelling_nor_the_order_of_rows_changes_the_classes(read, names, data):
    meant = data.draw(st.permutations(names * 2))
    written = [data.draw(respelt(name)) for name in meant]
    pairs = read.pairs(file_of(written))
    assert list(map(label_key, pairs.label_names)) == sorted(map(label_key, names))
    assert to_classes(pairs, names).tolist() == list(map(names.index, meant))
    assert read.pairs(file_of(written[::-1])).label_names == pairs.label_names
    assert Dataset.from_pairs(pairs).fingerprint == Dataset.from_pairs(read.pairs(file_of(meant))).fingerprint


@seeded
@given(st.lists(st.sampled_from(ORDINARY + NEEDS_OPTION), min_size=2, max_size=5, unique=True), st.data())
def test_any_names_can_be_given_and_any_subset_is_read_back(read, names, data):
    names = [*names, "Other"]
    pairs = read.pairs(file_of(range(len(names))), f":labels={'/'.join(map(typed, names))}")
    assert pairs.written_labels == names
    subset = Dataset.from_pairs(pairs).take(data.draw(st.lists(st.integers(0, len(names) - 1), min_size=1)))
    again = Dataset.from_pairs(read.pairs(json_lines(subset), spec_options(subset)))
    assert (again.pairs.written_labels, again.fingerprint) == (subset.pairs.written_labels, subset.fingerprint)


@seeded
@given(st.sampled_from(THREE_WAY), st.integers(1, 5), st.sampled_from(["swap", "drop", "double"]), st.booleans())
def test_a_typo_among_nli_labels_is_never_a_class(read, label, place, slip, is_beside_its_label):
    middle = {"swap": label[place + 1] + label[place], "drop": label[place + 1], "double": label[place] * 2}[slip]
    typo = label[:place] + middle + label[place + 1 + (slip != "double") :]
    others = [each for each in THREE_WAY if each != label or is_beside_its_label]
    with pytest.raises(UserError, match=f"line 1: '{typo}' is not a label.*:labels={typo}={label}"):
        read(file_of([typo, *others]))


@WRITERS
def test_words_need_no_option_and_keep_their_commonest_spelling(read, write):
    labels = ["PRO", "Pro", "Pro", "Off topic", None, "-", "NA"]
    pairs = read.pairs(write(items(7, labels=labels)))
    assert pairs.written_labels == ["Pro", "Pro", "Pro", "Off topic", None, None]
    assert (pairs.dropped, read.warnings) == ({"no consensus": 1}, "")


@pytest.mark.parametrize(
    "labels",
    [
        ["negative", "neutral", "positive"],
        ["NOT ENOUGH INFO", "REFUTES", "SUPPORTS"],
        ["CONTRADICT", "NOINFO", "SUPPORT"],
        ["false", "mixture", "true"],
        ["a", "b", "c"],
        ["no", "yes"],
    ],
    ids="/".join,
)
def test_a_set_may_share_a_word_with_nli(read, labels):
    assert read.pairs(file_of(labels)).label_names == tuple(labels)


@pytest.mark.parametrize(
    ("labels", "options", "odd"),
    [
        (["Pro", "Con", 3], "", "3"),
        (["Pro", "Con", "N/A"], "", "N/A"),
        (["Con", "Pro\0"], "", r"Pro\\x00"),
        ([["Pro"], ["Con"]], "", r"\['Pro'\]"),
        ([0, 1, "Pro"], ":labels=different/duplicate", "Pro"),
        (["e", "n", "c", "x"], "", "x"),
        (["entailment", "unsure"], "", "unsure"),
        (["entailment", "unsure", "entailmnet"], ":labels=unsure=other", "entailmnet"),
    ],
)
def test_what_is_unlikely_to_be_a_class_is_refused(read, labels, options, odd):
    with pytest.raises(UserError, match=f"line \\d: ['\"]{odd}['\"] is no"):
        read(file_of(labels), options)


@pytest.mark.parametrize(("values", "rows"), [(20, 20), (101, 1000)])
def test_ids_or_free_text_are_refused(read, values, rows):
    with pytest.raises(UserError, match=f"has {values} different values.*:label=NAME.*at most 100"):
        read(file_of(f"item {row % values}" for row in range(rows)))


def test_a_likely_typo_gets_a_warning_with_both_remedies(read):
    content = file_of(["Pro", "Off topic"] * 5 + ["Of topic"])
    read(content)
    assert "line 11: 'Of topic' is read as a class of its own, but may be a typo of 'Off topic'" in read.warnings
    merge, keep = re.findall(r"(:labels=\S+)\.", read.warnings)
    assert (read.pairs(content, merge).label_names, read.warnings) == (("Off topic", "Pro"), "")
    assert (len(read.pairs(content, keep).label_names), read.warnings) == (3, "")


@pytest.mark.parametrize("typo", ["Pro.", "Por", "Pro (unsure)"])
def test_a_typo_is_noticed_in_a_small_file(read, typo):
    read(file_of(["Pro", "Con", "Pro", "Con", typo]))
    assert f"line 5: {typo!r} is read as a class of its own, but may be a typo of 'Pro'" in read.warnings


def test_own_labels_can_be_renamed_to_nlis(read):
    pairs = read.pairs(file_of(["SUPPORTS", "REFUTES"]), ":labels=supports=entailment/refutes=c")
    assert (pairs.label_names, pairs.written_labels) == (NLI_LABELS, ["entailment", "contradiction"])


def test_stray_quotation_marks_cannot_swallow_rows_with_own_labels(read):
    content = 'premise,hypothesis,label\n"a, b",H,Pro\n"c,H,Con\nd,H,Pro\ne",H,Con\n'
    with pytest.raises(UserError, match="line 3: a quotation mark may be text"):
        read(content)


def test_sets_are_joined_by_name_and_never_with_nli(tmp_path):
    first, second, third = (
        saved(tmp_path, items(2, labels=labels), f"{labels[0]}.csv")
        for labels in (["Pro", "Mixed"], ["con", "PRO"], ["neutral"])
    )
    for _ in range(2):  # the second time from the cache
        joined = load_dataset(f"{first}+{second}+{third}").pairs
        assert joined.written_labels == ["Pro", "Mixed", "con", "Pro", "neutral", "neutral"]
    with pytest.raises(UserError, match=r"demo:dev has the NLI labels 'entailment', .* which has 'Mixed' and 'Pro'"):
        load_dataset(f"{first}+demo:dev")


def test_a_fingerprint_depends_on_the_names(read):
    one, other = (Dataset.from_pairs(read.pairs(file_of(labels))) for labels in (["a", "b"], ["a", "x"]))
    assert one.labels.tolist() == other.labels.tolist()
    assert one.fingerprint != other.fingerprint


@pytest.mark.parametrize(("labels", "classes"), [(["PRO", "con"], [4, 0]), (["Neutral"], [2]), (["off_topic"], [3])])
def test_a_test_set_is_matched_by_name(read, labels, classes):
    pairs = read.pairs(file_of(labels))
    check_labels(STANCE, pairs)
    assert to_classes(pairs, STANCE).tolist() == classes


@pytest.mark.parametrize("role", ["dev", "select", "test"])
def test_a_mismatch_is_refused_before_training_and_names_both_sets(tmp_path, role):
    stance = saved(tmp_path, items(200, labels=["Pro", "Con"]))
    other = saved(tmp_path, items(2, labels=["Pro", "Spam"]), "other.csv")
    for train, scored, message in [
        (stance, other, "has the labels 'Pro' and 'Spam', but the model's are 'Con' and 'Pro'"),
        (stance, "demo:dev", "demo:dev has the labels 'entailment', .* but the model's are 'Con' and 'Pro'"),
        ("demo:train", other, "'Pro' and 'Spam', but the model's are 'entailment', 'neutral' and 'contradiction'"),
    ]:
        with pytest.raises(UserError, match=f"{message}.* --config.data.{role}="):
            load_inputs(settings(train=train, **{role: scored if role == "dev" else (scored,)}))


def test_the_classes_do_not_depend_on_what_is_held_out(tmp_path):
    rows = items(60, labels=["Pro", "Con"], split=["train", "train", "dev", "test", "train"])
    rows[3]["label"] = "Mixed"
    assert load_inputs(settings(train=saved(tmp_path, rows))).classes == ("Con", "Mixed", "Pro")


def test_pairs_without_labels_join_any_set(read):
    unlabelled, own = read.pairs(file_of([None])), read.pairs(file_of(["Pro", "Con"]))
    assert Pairs.join([unlabelled, own], "both").written_labels == [None, "Pro", "Con"]


@pytest.mark.slow
@pytest.mark.parametrize(("labels", "options"), [(AWKWARD, ""), (["true", "false"], ":labels=true=true/false=false")])
def test_own_labels_survive_tfds(tmp_path, capsys, labels, options):
    (tmp_path / "own.csv").write_text(table_of(items(12, labels=[*labels, None])))
    spec = f"{tmp_path / 'own.csv'}{options}"
    assert main(["data", spec, "--to-tfds", str(tmp_path / "tfds")]) == 0
    written = capsys.readouterr().out.strip()
    assert main(["data", written, "--rows"]) == 0
    rows = map(json.loads, capsys.readouterr().out.splitlines())
    assert [row["label"] for row in rows] == ([*labels, None] * 4)[:12]
    assert load_labelled(written).fingerprint == load_labelled(spec).fingerprint
