"""The corpora of the debiasing benchmark: their labels, their layouts, and the leaks between them."""

import io
import json
import tarfile

import pytest

from rnli_jax.data import summary
from rnli_jax.data.corpora import CORPUS_OF, SELECTION_SPLITS
from rnli_jax.data.inputs import load_inputs
from rnli_jax.data.labels import THREE_WAY, scoring_space
from rnli_jax.data.relatives import are_related, is_among
from rnli_jax.data.sources import challenged_shortcut, load_dataset
from rnli_jax.data.splits import Seen, unseen_part
from rnli_jax.evaluation import benchmarks
from rnli_jax.main import main
from rnli_jax.util.errors import AbsentData, UserError
from tests.data.writers import as_zip, rows_of
from tests.support import tiny_settings

E, N, C = THREE_WAY
SAME, OTHER = "duplicate", "not_duplicate"


@pytest.fixture
def _real(reference_dir, monkeypatch):
    monkeypatch.setenv("RNLI_DATA_DIR", str(reference_dir / "data"))


@pytest.mark.usefixtures("_real")
@pytest.mark.parametrize(
    "expected",
    [
        {"fever:dev": {E: 7983, C: 8681}, "fever:dev_disjoint": {E: 6647, C: 7197}},
        {"fever_symmetric:test": {E: 379, C: 338}, "fever_symmetric:v1_full": {E: 478, C: 478}},
        {"fever_symmetric:v2_dev": {E: 354, C: 354}, "fever_symmetric:v2_test": {E: 356, C: 356}},
        {"fever_symmetric:v2_dev_disjoint": {E: 320, C: 317}},
        {"qqp:train": {SAME: 5038, OTHER: 5079}, "qqp:dev": {SAME: 383, OTHER: 617}},
        {"paws_qqp:test": {SAME: 191, OTHER: 486}},
        {"paws_wiki:dev": {SAME: 3539, OTHER: 4461}, "paws_wiki:test": {SAME: 3536, OTHER: 4464}},
        {"mnli_hard:test": {E: 1657, N: 942, C: 1315}, "snli_dev_hard:test": {E: 925, N: 914, C: 1042}},
    ],
    ids="+".join,
)
def test_the_real_sets_have_their_known_labels(expected):
    for spec, labels in expected.items():
        pairs = load_dataset(spec).pairs
        assert summary.counts(pairs)["labels"] == labels
        is_sample = spec.startswith("qqp")
        assert (len(pairs) == CORPUS_OF[spec].splits[spec.partition(":")[2]]) != is_sample


@pytest.mark.usefixtures("_real")
def test_a_real_hard_set_is_found_whole_in_its_source_although_it_is_tokenized():
    whole, hard = load_dataset("mnli:dev_mismatched").pairs, load_dataset("mnli_hard").pairs
    assert is_among(hard, whole).all()
    assert benchmarks.with_hard_subset(whole).categories[benchmarks.HARD].count("mnli_hard:test") == 3914


def json_lines(rows):
    return "".join(f"{json.dumps(row)}\n" for row in rows)


def fever(rows, evidence="evidence", label="gold_label"):
    return json_lines(
        {"id": number, label: row[2], "claim": row[1], evidence: row[0], "weight": 0.5}
        for number, row in enumerate(rows)
    )


def test_fever_s_verdicts_are_nli_s_labels_and_two_of_them_are_still_scored_three_way(put):
    rows = [("P", "H", "SUPPORTS"), ("Q", "I", "REFUTES"), ("R", "J", "NOT ENOUGH INFO")]
    put("fever/fever.train.jsonl", fever(rows))
    put("fever/fever.dev.jsonl", fever(rows[:2]))
    assert rows_of(load_dataset("fever:train").pairs) == [("P", "H", E), ("Q", "I", C), ("R", "J", N)]
    assert scoring_space(THREE_WAY, load_dataset("fever:dev")) == THREE_WAY
    assert load_dataset("fever:train:labels=neutral=-").pairs.written_labels == [E, C]


QQP = 'id\tqid1\tqid2\tquestion1\tquestion2\tis_duplicate\n7\t1\t2\t"Why" so?\tHow "so?\t1\n8\t3\t4\tWho?\tWhen?\t0\n'
PAWS = "id\tsentence1\tsentence2\tlabel\n"


def test_qqp_and_paws_are_read_from_their_archives_with_one_label_set(put):
    put("qqp/QQP-clean.zip", as_zip({"QQP/dev.tsv": QQP, "QQP/test.tsv": "id\tquestion1\tquestion2\n"}))
    content, table = io.BytesIO(), f"{PAWS}1\tA then B .\tB then A .\t0\n".encode()
    with tarfile.open(fileobj=content, mode="w:gz") as archive:
        member = tarfile.TarInfo("final/test.tsv")
        member.size = len(table)
        archive.addfile(member, io.BytesIO(table))
    put("paws_wiki/paws_wiki_labeled_final.tar.gz", content.getvalue())
    qqp, paws = load_dataset("qqp:dev").pairs, load_dataset("paws_wiki").pairs
    assert rows_of(qqp) == [('"Why" so?', 'How "so?', SAME), ("Who?", "When?", OTHER)]
    assert rows_of(paws) == [("A then B .", "B then A .", OTHER)]
    assert qqp.label_names == paws.label_names == (SAME, OTHER)


@pytest.mark.parametrize("labels", ["different/same", "duplicate=same/not_duplicate=different"])
def test_a_corpus_s_labels_can_be_renamed_by_code_or_by_name(put, labels):
    put("qqp/QQP/dev.tsv", QQP)
    assert load_dataset(f"qqp:dev:labels={labels}").pairs.written_labels == ["same", "different"]


@pytest.mark.parametrize(
    ("written", "sentence"),
    [
        (r"b'Is \xcf\x80 odd ?'", "Is \N{GREEK SMALL LETTER PI} odd ?"),
        ('''b"I 'm here"''', "I 'm here"),
        (r"""b'He \'s "in" a\\b'""", 'He \'s "in" a\\b'),
        ("b'No\N{NO-BREAK SPACE}more'", "No\N{NO-BREAK SPACE}more"),
        ("b 's and a 's", "b 's and a 's"),
        ("b'a' or b'c'", "b'a' or b'c'"),
    ],
)
def test_paws_qqp_s_bytes_literals_are_unwrapped(put, written, sentence):
    put("paws_qqp/output/dev_and_test.tsv", f"{PAWS}1\t{written}\tb'H'\t1\n")
    assert rows_of(load_dataset("paws_qqp").pairs) == [(sentence, "H", SAME)]


@pytest.mark.parametrize(
    ("filename", "content", "spec", "message"),
    [
        ("paws_qqp/dev_and_test.tsv", PAWS + "1\tb'\\xff'\tH\t1\n", "paws_qqp", "line 2: .* not UTF-8"),
        ("paws_wiki/test.tsv", f"{PAWS}1\tP\tH\t2\n", "paws_wiki", "line 2: '2' is none of"),
        ("paws_wiki/test.tsv", f"{PAWS}1\tP\tH\tyes\n", "paws_wiki", "line 2: 'yes' is none of"),
        ("fever/fever.dev.jsonl", fever([("P", "H", "DISPUTED")]), "fever:dev", "line 1: 'DISPUTED' is none of"),
    ],
    ids=["bytes", "number", "word", "verdict"],
)
def test_a_fault_is_named_with_its_line(put, filename, content, spec, message):
    put(filename, content)
    with pytest.raises(UserError, match=message):
        load_dataset(spec)


def test_what_cannot_be_downloaded_says_how_to_get_it():
    with pytest.raises(AbsentData, match=r"Build dev_and_test\.tsv as https://github\.com/google-research-datasets"):
        load_dataset("paws_qqp")
    with pytest.raises(AbsentData, match=r"hard_lbl_file and put it in .* the same with .*hard_source_file"):
        load_dataset("mnli_hard")


def test_a_changed_file_of_labels_is_read_again(put):
    put("snli_dev_hard/cl_snli_val_hard_source_file", "P .|||H .\n")
    for label in (E, C):
        put("snli_dev_hard/cl_snli_val_hard_lbl_file", f"{label}\n")
        assert rows_of(load_dataset("snli_dev_hard").pairs) == [("P .", "H .", label)]


def test_anli_is_read_by_round_or_joined(put):
    def line(number, label):
        return json_lines([{"uid": f"u{number}", "context": f"P{number}", "hypothesis": "H", "label": label}])

    members = {f"anli_v1.0/R{n}/test.jsonl": line(n, label) for n, label in enumerate("enc", start=1)}
    put("anli/anli_v1.0.zip", as_zip(members))
    assert rows_of(load_dataset("anli:test_r2").pairs) == [("P2", "H", N)]
    joined = load_dataset("anli").pairs
    assert (joined.name, joined.written_labels, joined.ids) == ("anli:test", [E, N, C], ["u1", "u2", "u3"])
    assert joined.categories == {"round": ["r1", "r2", "r3"]}
    assert benchmarks.sets_at_hand(THREE_WAY) == ["anli:test_r1", "anli:test_r2", "anli:test_r3"]


FILLER = [(f"Fact {n} .", f"Claim {n} .", ("SUPPORTS", "REFUTES")[n % 2]) for n in range(60)]
LEAKS = [
    ("It is `` Taps '' -LRB- 1981 -RRB- .", "Another claim .", "SUPPORTS"),
    ("Other evidence .", "Pene\N{COMBINING ACUTE ACCENT}lope is n't French .", "REFUTES"),
]
SYMMETRIC = [
    ('It is "Taps" (1981).', "It is a film.", "SUPPORTS"),
    ("She is French.", "Pen\N{LATIN SMALL LETTER E WITH ACUTE}lope isn't French.", "REFUTES"),
    ("He is tall.", "He is short.", "REFUTES"),
]


@pytest.fixture
def _fever(put):
    put("fever/fever.dev.jsonl", fever([*LEAKS, *FILLER]))
    put("fever/fever.train.jsonl", fever([*LEAKS, *FILLER]))
    files = {"generated": SYMMETRIC, "full": SYMMETRIC, "dev": FILLER[:1], "test": FILLER[1:2]}
    for name, rows in files.items():
        put(f"fever_symmetric/fever_symmetric_{name}.jsonl", fever(rows, "evidence_sentence", "label"))


def used_premises(train, **data):
    inputs = load_inputs(tiny_settings({"data.train": train} | {f"data.{key}": value for key, value in data.items()}))
    return {*inputs.train.pairs.premises, *inputs.dev.pairs.premises}


@pytest.mark.usefixtures("_fever")
def test_the_disjoint_part_of_fever_dev_shares_no_sentence_with_any_version_of_symmetric():
    pairs = load_dataset("fever:dev_disjoint").pairs
    assert (pairs.name, pairs.premises) == ("fever:dev_disjoint", [row[0] for row in FILLER[2:]])
    assert pairs.dropped == {"sentence shared with a test set": 4}


@pytest.mark.usefixtures("_fever")
@pytest.mark.parametrize("held_out", [0, 30])
def test_fever_dev_neither_trains_nor_steers_with_symmetric_s_sentences(capsys, held_out):
    assert used_premises("fever:dev", test=("fever_symmetric",), held_out=held_out) == {row[0] for row in FILLER}
    messages = capsys.readouterr().err
    assert "should not be picked" not in messages
    assert held_out or "whose premise or hypothesis fever_symmetric:test has too" in messages


@pytest.mark.usefixtures("_fever")
def test_fever_train_stays_whole_as_in_the_benchmark():
    assert len(used_premises("fever:train", test=("fever_symmetric",))) == len(LEAKS) + len(FILLER)


@pytest.mark.usefixtures("_fever")
def test_a_model_of_fever_dev_draws_a_warning_before_and_when_it_meets_symmetric(capsys):
    used_premises("fever:dev")
    assert "fever_symmetric is built from fever:dev, so never score" in capsys.readouterr().err
    symmetric = load_dataset("fever_symmetric")
    unseen_part(symmetric, Seen.of(symmetric.pairs.hashes[:1]))
    assert "this score is not a fair one" in capsys.readouterr().err


@pytest.mark.usefixtures("_fever")
@pytest.mark.parametrize(
    ("dev", "message"),
    [("fever:dev", "fever:dev overlaps fever_symmetric:test"), ("fever_symmetric:v2_dev", "is a challenge set")],
)
def test_picking_on_an_unfair_set_draws_a_warning(capsys, dev, message):
    used_premises("demo:train", dev=dev, test=("fever_symmetric",))
    assert message in capsys.readouterr().err


def test_a_dev_set_does_not_steer_a_run_that_is_tested_on_its_hard_part(put):
    put(
        "snli/train.jsonl",
        json_lines({"premise": f"P {n}", "hypothesis": "H", "label": (E, C)[n % 2]} for n in range(60)),
    )
    put("snli_dev_hard/test.jsonl", json_lines([{"premise": "Q", "hypothesis": "H", "label": E}]))
    assert (
        load_inputs(tiny_settings({"data.train": "snli", "data.test": ("snli_dev_hard",)})).dev.name == "snli:train#dev"
    )


@pytest.mark.parametrize(
    ("first", "second", "expected"),
    [
        ("fever:dev", "fever_symmetric:test:name=Symmetric", True),
        ("sick:dev+snli:dev", "snli_dev_hard:test", True),
        ("fever_symmetric:v2_dev_disjoint", "fever_symmetric:test", True),
        ("anli:dev", "anli:dev_r2", True),
        ("anli:dev_r1", "anli:dev_r2", False),
        ("fever:dev_disjoint", "fever_symmetric:v2_dev_disjoint", False),
        ("fever:train", "fever_symmetric:test", False),
        ("mnli:dev_matched", "mnli_hard:test", False),
        ("tfds:snli:dev", "snli_dev_hard:test", False),
    ],
)
def test_which_sets_are_related(first, second, expected):
    assert are_related(first, second) == are_related(second, first) == expected


def test_no_selection_set_is_related_to_its_test_set():
    assert not [test for test, selection in SELECTION_SPLITS.items() if are_related(test, selection)]


@pytest.mark.parametrize(
    ("shortcut", "specs"),
    [
        ("overlap", ["hans", "paws_qqp:test", "paws_wiki:test:name=PAWS", "hans+paws_qqp"]),
        ("hypothesis", ["fever_symmetric:v2_test", "snli_hard", "mnli_hard:test", "snli_dev_hard"]),
        (None, ["qqp:dev", "hans.csv", "tfds:hans", "hans+snli_hard", "hans+snli:test", "demo:test", ""]),
    ],
)
def test_the_shortcut_that_a_set_challenges(shortcut, specs):
    assert list(map(challenged_shortcut, specs)) == [shortcut] * len(specs)


def test_a_paraphrase_model_is_scored_on_the_paraphrase_sets_at_hand(put):
    put("qqp/dev.tsv", QQP)
    put("paws_qqp/dev_and_test.tsv", PAWS)
    assert benchmarks.sets_at_hand((OTHER, SAME)) == ["qqp:dev", "paws_qqp:test"]


@pytest.mark.slow
@pytest.mark.usefixtures("_fever")
def test_the_corpora_keep_their_splits_and_labels_in_tfds(put, tmp_path, capsys):
    put("qqp/dev.tsv", QQP)
    for corpus, split in (("qqp", "dev"), ("fever", "dev_disjoint")):
        assert main(["data", corpus, "--to-tfds", str(tmp_path / "out")]) == 0
        written = capsys.readouterr().out.split()[-1]
        assert load_dataset(written).fingerprint == load_dataset(f"{corpus}:{split}").fingerprint
