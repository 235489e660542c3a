import gzip
import json
import subprocess
import sys
import zipfile

import pytest

from rnli_jax.data import readers
from rnli_jax.data.corpora import CORPORA
from rnli_jax.data.dataset import Dataset
from rnli_jax.data.own_rows import read_own_rows
from rnli_jax.data.pairs import NO_LABEL
from rnli_jax.data.sources import caveat, load_dataset, selection_split, sibling_split
from rnli_jax.util.errors import AbsentData, UserError
from tests.data.writers import rows_of

ROWS = [
    {"gold_label": "neutral", "sentence1": "A café opens.", "sentence2": "It's new."},
    {"gold_label": "-", "sentence1": "A dog runs.", "sentence2": "It plays."},
    {"gold_label": "entailment", "sentence1": "A cat naps.", "sentence2": "It rests."},
]
JSONL = "\n".join(map(json.dumps, ROWS))
TABLE = "\n".join("\t".join(fields) for fields in [ROWS[0], *(row.values() for row in ROWS)])
PREMISES = ["A café opens.", "A cat naps."]


@pytest.fixture(autouse=True)
def _in_an_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("HOME", str(tmp_path))
    monkeypatch.setenv("RNLI_DATA_DIR", str(tmp_path / "data"))


def write(path, text=JSONL):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(gzip.compress(text.encode()) if path.suffix == ".gz" else text.encode())


@pytest.mark.parametrize(
    ("filename", "text"),
    [
        ("snli_1.0_dev.jsonl", JSONL),
        ("snli_1.0_dev.jsonl.gz", JSONL),
        ("snli_1.0_dev.txt", TABLE),
        ("snli_1.0_dev.txt.gz", TABLE),
        ("snli_1.0/snli_1.0_dev.jsonl", JSONL),
        ("dev.tsv", TABLE),
    ],
)
def test_a_named_split_is_found_in_each_of_its_forms(tmp_path, capsys, filename, text):
    write(tmp_path / "data/snli" / filename, text)
    dataset = load_dataset("snli:dev")
    assert (dataset.name, dataset.pairs.premises) == ("snli:dev", PREMISES)
    assert "not the official 9,842" in capsys.readouterr().err


def test_each_split_is_read_from_its_own_member_of_the_original_archive(tmp_path):
    (tmp_path / "data/snli").mkdir(parents=True)
    with zipfile.ZipFile(tmp_path / "data/snli/snli_1.0.zip", "w") as archive:
        archive.writestr("snli_1.0/snli_1.0_dev.jsonl", JSONL)
        archive.writestr("snli_1.0/snli_1.0_test.txt", TABLE.replace("cat", "cow"))
        archive.writestr("__MACOSX/snli_1.0/._snli_1.0_dev.jsonl", b"\0\5\26\7")
    assert load_dataset("snli:dev").pairs.premises == PREMISES
    bare = load_dataset("snli")
    assert (bare.name, bare.pairs.premises[1]) == ("snli:test", "A cow naps.")
    with pytest.raises(UserError, match=r"holds no single snli_1\.0_train"):
        load_dataset("snli:train")


def test_rival_files_for_a_split_are_not_chosen_between(tmp_path):
    write(tmp_path / "data/snli/dev.jsonl")
    write(tmp_path / "data/snli/dev.tsv", TABLE)
    with pytest.raises(UserError, match=r"dev\.jsonl and dev\.tsv"):
        load_dataset("snli:dev")


@pytest.mark.parametrize("name", ["mine.jsonl", "mine", "a+b.jsonl", "snli:dev", "c++/12:30.jsonl", "a:label=b"])
def test_an_existing_file_is_a_path_whatever_it_is_called(tmp_path, name):
    write(tmp_path / name)
    for spec in (name, f"~/{name}", f"{name}+{name}"):
        dataset = load_dataset(spec)
        assert (dataset.name, dataset.pairs.premises[:2]) == (spec, PREMISES)


def test_a_folder_does_not_hide_the_corpus_of_the_same_name(tmp_path):
    (tmp_path / "demo").mkdir()
    assert load_dataset("demo").name == "demo:test"


def test_names_and_paths_can_be_joined(tmp_path):
    write(tmp_path / "mine.jsonl")
    joined = load_dataset("mine.jsonl+demo:dev+mine.jsonl")
    assert joined.pairs.premises == [*PREMISES, *load_dataset("demo:dev").pairs.premises, *PREMISES]
    assert joined.pairs.dropped == {"no consensus": 2}


def test_the_fingerprint_does_not_depend_on_the_format(tmp_path):
    write(tmp_path / "a.jsonl")
    write(tmp_path / "b.txt.gz", TABLE)
    assert load_dataset("a.jsonl").fingerprint == load_dataset("b.txt.gz").fingerprint


def test_a_second_load_gives_the_same_without_parsing(tmp_path, monkeypatch):
    write(tmp_path / "mine.jsonl")
    fresh = Dataset.from_pairs(load_dataset("mine.jsonl").pairs)
    monkeypatch.delattr(readers, "read_pairs")
    again = load_dataset("./mine.jsonl")
    assert (again.name, again.pairs.dropped, again.words) == (
        "./mine.jsonl",
        {"no consensus": 1},
        fresh.words,
    )
    assert (again.pairs.hypotheses, again.labels.tolist()) == (["It's new.", "It rests."], [1, 0])
    for row in range(2):
        assert again.premises[row].tolist() == fresh.premises[row].tolist()
        assert again.hypotheses[row].tolist() == fresh.hypotheses[row].tolist()


def test_an_empty_sentence_is_kept_with_a_warning(tmp_path, capsys):
    write(tmp_path / "mine.jsonl", JSONL.replace("It rests.", " "))
    assert load_dataset("mine.jsonl").hypotheses.lengths.tolist() == [4, 0]
    assert "empty sentence in 1 of its 2 pairs" in capsys.readouterr().err


@pytest.mark.parametrize(
    ("spec", "message"),
    [
        ("", "lacks a name or a path"),
        ("demo+", "lacks a name or a path"),
        ("snil:dev", "neither a file nor a known corpus. Did you mean snli"),
        ("snli:trian", "no split called trian. Did you mean train"),
        ("snli_hard:dev", "Choose from: test"),
        ("snli:train", r"snli_1.0.zip is missing.* https://nlp.stanford.edu/\S+ and put it in \S+/data/snli"),
        ("mnli", "no split called test. Choose from: train, dev_matched, dev_mismatched"),
        ("tfds:", "not of the form tfds:NAME"),
        ("tfds:../up", "not of the form tfds:NAME"),
        ("demo:label=x", "generated, so it takes no options"),
        ("f.csv:lable=x", "no data option called lable. Did you mean label"),
        ("f.csv:label=", "label needs a value"),
        ("f.csv:label=a:label=b", "given twice"),
        ("f.csv:labels=entailment/nuetral", "'nuetral' is not a label. Did you mean neutral"),
        ("f.csv:labels=entailment/1=neutral", "mixes two forms"),
        ("f.csv:labels=y=e/Y=n", "gives Y two meanings"),
        ("f.csv:encoding=zip", "not a text encoding"),
        ("f.csv:separator=ab", "single character"),
        ("f.csv:quotes=no", "neither quotes=csv"),
        ("f.csv:dir=x", "only for tfds"),
        ("gone.jsonl", "gone.jsonl: there is no such file"),
        ("~no-such-user/f.jsonl", "there is no such file"),
        pytest.param("x" * 5000 + ".jsonl", "too long", id="long name"),
    ],
)
def test_a_bad_spec_is_explained(spec, message):
    with pytest.raises(UserError, match=message):
        load_dataset(spec)


@pytest.mark.parametrize(
    ("spec", "split", "sibling"),
    [
        ("snli:train", "dev", "snli:dev"),
        ("snli:train+demo:train", "test", "snli:test+demo:test"),
        ("snli:train+snli:dev", "test", "snli:test"),
        ("snli:train+snli:dev", "dev", None),
        ("snli_hard", "dev", None),
        ("mnli:train", "dev", "mnli:dev_matched"),
        ("mnli:train", "test", "mnli:dev_mismatched"),
        ("snli:train+mnli:train", "dev", "snli:dev+mnli:dev_matched"),
        ("mnli:train+mnli:dev_matched", "dev", None),
        ("sick:all", "test", None),
        ("fever:train", "dev", None),
        ("fever:train", "test", "fever:dev"),
        ("fever:dev_disjoint", "test", None),
        ("qqp:train", "test", "qqp:dev"),
        ("anli:train", "dev", "anli:dev"),
        ("anli:train_r2", "test", "anli:test_r2"),
        ("anli:train+anli:dev_r1", "dev", None),
        ("snli:train:encoding=cp1252", "dev", "snli:dev:encoding=cp1252"),
        ("snli:train+mine.jsonl", "dev", None),
    ],
)
def test_sibling_split(spec, split, sibling):
    assert sibling_split(spec, split) == sibling


def test_reading_data_imports_nothing_slow(request):
    script = "import sys, rnli_jax.data.sources, rnli_jax.data.vectors; print(*sys.modules)"
    modules = subprocess.check_output([sys.executable, "-c", script], cwd=request.config.rootpath, text=True)
    assert not {"jax", "nltk", "openpyxl", "requests", "tensorflow_datasets"} & set(modules.split())


@pytest.mark.parametrize(
    ("name", "selected_on"),
    [
        ("sick:test", "sick:dev"),
        ("mnli:dev_matched", "mnli:dev_mismatched"),
        ("mnli:dev_mismatched", "mnli:dev_matched"),
        ("glue_diagnostic:test", "mnli:dev_matched"),
        ("snli_hard:test", "snli:dev"),
        ("demo:unbiased", "demo:unbiased_dev"),
        ("demo:test", "demo:dev"),
        ("anli:test_r3", "anli:dev_r3"),
        ("paws_wiki:test", "paws_wiki:dev"),
        ("fever_symmetric:v2_test", "fever_symmetric:v2_dev_disjoint"),
        *((name, None) for name in ("sick:all", "sick:dev", "sick", "sick:nope", "mine.csv", "tfds:snli:test", "")),
    ],
)
def test_selection_split(name, selected_on):
    assert selection_split(name) == selected_on


WITHOUT_DEV = ("fever_symmetric:test", "paws_qqp:test", "mnli_hard:test", "snli_dev_hard:test")


def test_every_test_set_is_selected_on_another_split_that_exists():
    names = {f"{name}:{split}" for name, corpus in CORPORA.items() for split in corpus.splits}
    for name in names:
        if name.endswith(":test") and name not in WITHOUT_DEV:
            assert selection_split(name) in names - {name}
    assert not any(map(selection_split, WITHOUT_DEV))


def test_a_caveat_goes_with_a_named_set_only():
    assert "SNLI train" in caveat("joci:test")
    assert [caveat(name) for name in ("snli:test", "joci.csv", "joci:nope")] == [None] * 3


def test_only_what_is_not_there_counts_as_absent(tmp_path):
    with pytest.raises(AbsentData, match=r"inference_is_everything\.zip is missing"):
        load_dataset("fnplus")
    write(tmp_path / "data/fnplus/fnplus_data.txt", "damaged")
    for spec in ("fnplus", "gone.csv", "fnplus:nope"):
        with pytest.raises(UserError) as error:
            load_dataset(spec)
        assert not isinstance(error.value, AbsentData)


def test_options_follow_a_path_and_end_at_a_plus(tmp_path):
    write(tmp_path / "a+b.csv", 'x,"y, z",gold\nP,H,1')
    spec = "a+b.csv:premise=x:hypothesis=y%2C z:labels=contradiction/entailment"
    assert rows_of(load_dataset(f"{spec}+{spec}").pairs) == [("P", "H", "entailment")] * 2


def test_each_way_to_read_a_file_has_its_own_cache_entry(tmp_path, monkeypatch):
    write(tmp_path / "mine.csv", "premise,hypothesis,label\nP,H,0")
    specs = ["mine.csv:labels=neutral", "mine.csv:labels=contradiction"]
    assert [load_dataset(spec).labels[0] for spec in specs] == [1, 2]
    monkeypatch.delattr(readers, "read_pairs")
    assert [load_dataset(spec).labels[0] for spec in specs] == [1, 2]


def test_a_changed_label_file_is_seen(tmp_path):
    write(tmp_path / "cl_val_source_file", "P|||H")
    assert load_dataset("cl_val_source_file").labels.tolist() == [NO_LABEL]
    for index, label in enumerate(["entailment", "neutral"]):
        write(tmp_path / "cl_val_lbl_file", label)
        assert load_dataset("cl_val_source_file").labels.tolist() == [index]


def test_warnings_and_categories_come_back_from_the_cache(tmp_path, capsys):
    write(tmp_path / "mine.csv", "A title\npremise,hypothesis,genre\nP,H,news\nQ,I,")
    for _ in range(2):
        assert load_dataset("mine.csv").pairs.categories == {"genre": ["news", ""]}
        assert "skipped 1 row above the header" in capsys.readouterr().err


def test_categories_follow_their_pairs(tmp_path):
    write(tmp_path / "a.csv", "premise,hypothesis,genre\nP,H,news\nQ,I,fiction")
    write(tmp_path / "b.csv", "premise,hypothesis,Logic\nR,J,Negation;Temporal")
    assert load_dataset("a.csv+b.csv").take([2, 1]).pairs.categories == {
        "genre": ["", "fiction"],
        "logic": ["Negation;Temporal", ""],
    }


@pytest.mark.parametrize("labels", [["-", "neutral", "-"], [-1, -1, -1], [0, "nonsense", None]])
def test_for_prediction_every_row_is_a_pair(tmp_path, labels):
    rows = [
        {"premise": f"P{row}", "hypothesis": "H", "label": label, "gold_label": 1} for row, label in enumerate(labels)
    ]
    write(tmp_path / "mine.jsonl", "\n".join(map(json.dumps, rows)))
    pairs = load_dataset("mine.jsonl", for_prediction=True).pairs
    assert (rows_of(pairs), pairs.dropped) == ([(f"P{row}", "H", None) for row in range(3)], {})


def test_for_prediction_a_named_corpus_keeps_its_rows_without_consensus(tmp_path):
    write(tmp_path / "data/snli/dev.jsonl")
    assert [len(load_dataset("snli:dev", for_prediction=each)) for each in (False, True, False)] == [2, 3, 2]


def test_max_words_keeps_the_short_pairs(tmp_path):
    (path := tmp_path / "pairs.csv").write_text("premise,hypothesis,label\na b,c,neutral\na b,c d,entailment\n")
    assert load_dataset(f"{path}:max_words=3").pairs.hypotheses == ["c"]
    assert [row["hypothesis"] for row in read_own_rows(f"{path}:max_words=3").rows] == ["c"]
    with pytest.raises(UserError, match="has at most 2 words"):
        load_dataset(f"{path}:max_words=2")


def test_a_subset_of_a_named_corpus_does_not_pass_for_the_whole(tmp_path, monkeypatch):
    (tmp_path / "snli").mkdir()
    (tmp_path / "snli/test.csv").write_text("premise,hypothesis,label,genre\na,b,neutral,x\nc,d,entailment,y\n")
    monkeypatch.setenv("RNLI_DATA_DIR", str(tmp_path))
    assert load_dataset("snli:where=genre=x").name == "snli:test:where=genre=x"
