"""The named corpora: on their real files where those are at hand, and on small files in their layouts."""

import gzip
import io
import tarfile

import numpy as np
import pytest

from rnli_jax.data import named
from rnli_jax.data.corpora import CORPORA
from rnli_jax.data.records import ReadRequest
from rnli_jax.data.sources import load_dataset
from rnli_jax.util.errors import AbsentData, UserError
from tests.data.writers import as_csv, as_zip, rows_of

E, N, C, NOT = "entailment", "neutral", "contradiction", "not_entailment"

SIZES = {
    "snli": {"train": 131_840, "dev": 9842, "test": 9824},
    "snli_hard": {"test": 3261},
    "mnli": {"train": 49_645, "dev_matched": 9815, "dev_mismatched": 9832},
    "sick": {"train": 4439, "dev": 495, "test": 4906, "all": 9840},
    "scitail": {"dev": 1304, "test": 2126},
    "mpe": {"train": 8000, "dev": 1000, "test": 1000},
    "mpe_single": {"train": 32_000, "dev": 4000, "test": 4000},
    "joci": {"train": 26_492, "dev": 3311, "test": 3311, "all": 39_092 - 54},
    "add_one_rte": {"train": 4481, "dev": 510, "test": 387},
    "dpr": {"train": 2080, "dev": 486, "test": 1096, "all": 3662},
    "glue_diagnostic": {"test": 1104},
    "hans": {"test": 30_000},
    "breaking_nli": {"test": 8193},
}
DROPPED = {
    "snli:train": {"no consensus": 6},
    "snli:dev": {"no consensus": 158},
    "snli:test": {"no consensus": 176},
    "mnli:dev_matched": {"no consensus": 185},
    "mnli:dev_mismatched": {"no consensus": 168},
    "joci:all": {"makes no sense": 54},
}
PARTIAL = ("snli:train", "mnli:train")


@pytest.fixture(scope="module")
def real(reference_dir):
    """Reads a real split once, without tokenizing it."""
    loaded = {}

    def real(spec):
        if spec not in loaded:
            with pytest.MonkeyPatch.context() as patch:
                patch.setenv("RNLI_DATA_DIR", str(reference_dir / "data"))
                name, split = spec.split(":")
                request = ReadRequest()
                loaded[spec] = named.read_split(name, split, *named.fetch_split(name, split), request)
                assert not request.warnings
        return loaded[spec]

    return real


@pytest.mark.parametrize(("name", "split"), [(name, split) for name in SIZES for split in SIZES[name]])
def test_real_corpora_have_their_known_sizes_and_labels(real, name, split):
    pairs = real(spec := f"{name}:{split}")
    assert (len(pairs), pairs.dropped) == (SIZES[name][split], DROPPED.get(spec, {}))
    assert {label for _, _, label in rows_of(pairs)} == set(CORPORA[name].labels)
    assert (len(pairs) == CORPORA[name].splits[split]) == (spec not in PARTIAL)


@pytest.mark.parametrize(
    ("spec", "percent"), [("joci:test", 56.99), ("add_one_rte:dev", 75.1), ("add_one_rte:test", 85.27)]
)
def test_real_majorities_are_the_published_ones(real, spec, percent):
    assert round(100 * np.bincount(real(spec).labels).max() / len(real(spec)), 2) == percent


def test_the_partial_snli_training_set_is_as_described(real):
    train = real("snli:train")
    assert round(100 * np.mean(train.labels == 2), 1) == 30.9
    held_out = {row[:2] for split in ("dev", "test") for row in rows_of(real(f"snli:{split}"))}
    assert held_out.isdisjoint(zip(train.premises, train.hypotheses, strict=True))


def test_joci_is_split_among_its_generated_hypotheses(real):
    assert sum("AGCI" in source for source in real("joci:all").categories["hypothesis_from"]) == 33_116
    assert set(real("joci:test").categories["hypothesis_from"]) == {"AGCI-WK", "AGCI-NN"}


SNLI_ROW = ("Two women are embracing while holding to go packages.", "Two woman are holding packages.", E)
MNLI_ROW = ("The new rights are nice enough", "Everyone really likes the newest benefits", N)
SWIMMERS = [
    "Four women are performing a synchronized swimming routine.",
    "A group of dancing swimmers doing one of their routines.",
    "Four women participate in synchronized swimming at dark.",
    "Four women are dancing around in the water.",
]
BEE = "The bee landed on the flower because {} had pollen ."
SICK_ROW = (
    "A group of kids is playing in a yard and an old man is standing in the background",
    "A group of boys in a yard is playing and a man is standing in the background",
    N,
)
SCITAIL_ROW = (
    "humans normally have 23 pairs of chromosomes.",
    "Humans typically have 23 pairs pairs of chromosomes.",
    E,
)
BRIDGE = "An Asian boy is holding onto the metal railing of a wooden bridge ."
PLATFORM = "Several women stand on a platform near the {} line."


@pytest.mark.parametrize(
    ("spec", "index", "row", "categories"),
    [
        ("snli:dev", 1, SNLI_ROW, {}),
        ("mnli:dev_matched", 0, MNLI_ROW, {}),
        ("sick:train", 0, SICK_ROW, {}),
        ("scitail:dev", 2, SCITAIL_ROW, {}),
        ("mpe:dev", 466, (" ".join(SWIMMERS), "Ballet dancer dances on a stage.", C), {}),  # the line that lacks a tab
        ("mpe_single:dev", 4 * 466 + 1, (SWIMMERS[1], "Ballet dancer dances on a stage.", C), {}),
        (
            "joci:all",
            0,
            (BRIDGE, "Police defuse the bridge .", N),
            {"context_from": "SNLI-train", "hypothesis_from": "AGCI-WK"},
        ),
        (
            "add_one_rte:test",
            0,
            ("A dog looking at the camera in  snow.", "A dog looking at the camera in red snow.", NOT),
            {},
        ),
        ("dpr:train", 0, (BEE.format("it"), BEE.format("the bee"), NOT), {}),
        (
            "glue_diagnostic:test",
            0,
            ("The cat sat on the mat.", "The cat did not sit on the mat.", C),
            {"logic": "Negation", "domain": "Artificial"},
        ),
        (
            "hans:test",
            0,
            ("The president advised the doctor .", "The doctor advised the president .", NOT),
            {"heuristic": "lexical_overlap"},
        ),
        ("breaking_nli:test", 0, (PLATFORM.format("yellow"), PLATFORM.format("red"), C), {"category": "colors"}),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_one_whole_row_of_each_real_corpus(real, spec, index, row, categories):
    pairs = real(spec)
    assert rows_of(pairs)[index] == row
    assert {column: values[index] for column, values in pairs.categories.items() if values[index]} == categories


HANS_ROW = ("The managers saw the secretaries .", "The secretaries saw the managers .", NOT)


@pytest.mark.parametrize(
    ("sample", "spec", "filename", "size", "row", "columns"),
    [
        ("snli_1.0_dev.txt", "snli:dev", None, 40, SNLI_ROW, set()),
        ("multinli_1.0_dev_matched.txt", "mnli:dev_matched", None, 4, MNLI_ROW, {"genre"}),
        ("multinli_1.0_dev_matched.jsonl", "mnli:dev_matched", None, 5, MNLI_ROW, {"genre"}),
        ("snli_format_scitail_1.0_dev.head.txt", "scitail:dev", "scitail_1.0_dev.txt", 4, SCITAIL_ROW, set()),
        (
            "small_heuristics_evaluation_set.txt",
            "hans:test",
            "heuristics_evaluation_set.txt",
            30,
            HANS_ROW,
            {"heuristic", "subcase", "template"},
        ),
    ],
)
def test_the_other_real_forms_of_a_corpus(reference_dir, put, sample, spec, filename, size, row, columns):
    name = spec.partition(":")[0]
    put(f"{name}/{filename or sample}", (reference_dir / "formats" / sample).read_bytes())
    pairs = load_dataset(spec).pairs
    assert (len(pairs), set(pairs.categories)) == (size, columns)
    assert row in rows_of(pairs)
    assert {label for _, _, label in rows_of(pairs)} <= set(CORPORA[name].labels)


def test_real_files_that_are_given_by_path(reference_dir, real):
    def read(name):
        return rows_of(load_dataset(str(reference_dir / name)).pairs)

    assert read("formats/snli_1.0_dev.txt") == rows_of(real("snli:dev"))[:40]
    assert read("formats/cl_snli_val_source_file")[1] == (*(text.replace(".", " .") for text in SNLI_ROW[:2]), E)
    assert read("data/scitail/scitail_1.0_dev.tsv") == rows_of(real("scitail:dev"))
    premise, hypothesis, label = read("formats/R1_dev.head.jsonl")[0]
    assert (premise[:20], hypothesis[:20], label) == ("Linguistics is the s", "Form and meaning are", C)


def block(premise, label, split):
    return f"provenance: x\nindex: 0\ntext: {premise}\nhypothesis: H\nentailed: {label}\npartof: {split}\nextra: 1: 2"


def test_fnplus_and_spr_are_read_from_one_copy_of_their_archive(put):
    fnplus = [
        block("At 3:30 , text: P", "entailed", "test"),
        block("Q", "entailed", "dev"),
        block("R", "not-entailed", "test"),
    ]
    members = {"fnplus_data.txt": "\n\n".join(fnplus), "sprl_data.txt": block("S", "not-entailed", "train")}
    put("dpr/inference_is_everything.zip", as_zip(members))
    assert rows_of(load_dataset("fnplus").pairs) == [("At 3:30 , text: P", "H", E), ("R", "H", NOT)]
    assert rows_of(load_dataset("fnplus:dev").pairs) == [("Q", "H", E)]
    assert rows_of(load_dataset("spr:train").pairs) == [("S", "H", NOT)]


def test_add_one_rte_is_read_from_its_original_archive(put):
    scores = ("3", "3.4", "3.5", "4")
    lines = "".join(f'{s}\t1\t7\tred\tsnow\t"in <b><u>snow</u></b>\tin <b><u>red snow</u></b> {s}\n' for s in scores)
    content = io.BytesIO()
    with tarfile.open(fileobj=content, mode="w:gz") as archive:
        for name in ("other/data.test", "addone-entailment/splits/data.dev", "addone-entailment/splits/data.test"):
            member = tarfile.TarInfo(f"AN-composition/{name}")
            member.size = 0 if "other" in name else len(lines)
            archive.addfile(member, io.BytesIO(lines.encode()))
    put("add_one_rte/AN-composition.tgz", content.getvalue())
    assert [label for _, _, label in rows_of(load_dataset("add_one_rte:dev").pairs)] == [NOT, NOT, E, E]
    test = load_dataset("add_one_rte:test").pairs
    assert rows_of(test) == [('"in snow', "in red snow 3", NOT), ('"in snow', "in red snow 4", E)]
    assert test.dropped == {"mean score between 3 and 4": 2}


def test_an_unpacked_archive_may_lack_a_split(put):
    put("scitail/SciTailV1.1/tsv_format/scitail_1.0_dev.tsv.gz", gzip.compress(b'"P\tH\tneutral\nQ"\tI\tentails'))
    assert rows_of(load_dataset("scitail:dev").pairs) == [('"P', "H", NOT), ('Q"', "I", E)]
    with pytest.raises(AbsentData, match=r"SciTailV1\.1\.zip is missing"):
        load_dataset("scitail:train")


def test_a_split_in_another_format_gets_its_corpus_label_space(put):
    put("scitail/test.csv", as_csv([("P", "H", "n"), ("Q", "I", "entails")]))
    assert rows_of(load_dataset("scitail").pairs) == [("P", "H", NOT), ("Q", "I", E)]
    put("dpr/test.csv", as_csv([("P", "H", "1"), ("Q", "I", "0")]))
    with pytest.raises(UserError, match="is not a label"):
        load_dataset("dpr:test")
    assert rows_of(load_dataset("dpr:test:labels=entailment/neutral").pairs) == [("P", "H", NOT), ("Q", "I", E)]


SICK_HEADER = "sentence_A\tsentence_B\tentailment_label\tSemEval_set\n"
MPE_HEADER = "premise1\tpremise2\tpremise3\tpremise4\thypothesis\tgold_label\n"


def test_an_original_table_that_a_spreadsheet_saved_again_is_read(put):
    put("sick/SICK.txt", SICK_HEADER.replace("_", " ") + '"A ""big"" dog"\tH\tNEUTRAL\tTEST')
    assert rows_of(load_dataset("sick").pairs) == [('A "big" dog', "H", N)]


@pytest.mark.parametrize(
    ("filename", "content", "message"),
    [
        ("sick/SICK.txt", SICK_HEADER + "P\tH\tNEUTRAL\tTSET", "line 2: SemEval_set is 'TSET'"),
        ("sick/test.csv", as_csv([("P", "H", NOT)]), "cannot be sick, which is three-way"),
        (
            "joci/joci.csv",
            "CONTEXT,HYPOTHESIS,LABEL,CONTEXT_FROM,HYPOTHESIS_FROM\nP,H,6,a,b",
            "line 2: .* scale of 0 to 5",
        ),
        ("mpe/mpe_test.txt", MPE_HEADER + "a\tb\tc\td H\tneutral", "line 2: the header has 6 columns"),
        ("mpe/mpe_test.txt", MPE_HEADER + '"1.jpg#0/P"\t' * 4 + "H\tneutral", "line 2: a premise does not begin with"),
        ("mpe/mpe_test.txt", SICK_HEADER, "line 1: MPE's header has a column called premise1"),
        ("add_one_rte/data.test", "nan\t1\t7\ta\tb\tP\tH", "line 1: the mean score 'nan' is not a number"),
        ("dpr/dpr_data.txt", "\ntext: P\nhypothesis: H\npartof: test", "line 2: .* no `entailed:` line"),
        ("dpr/dpr_data.txt", block("P", "entailed", "val"), "line 1: .* part of 'val'"),
        ("dpr/dpr_data.txt", f"{block('P', 'entailed', 'test')}\n" * 2, "line 10: .* Is a blank line missing"),
        ("dpr/dpr_data.txt", block("P\nand more", "entailed", "test"), "line 4: this is not a `key: value` line"),
    ],
    ids=lambda value: value if "\n" not in value else "",
)
def test_a_fault_in_an_original_file_is_named_with_its_line(put, filename, content, message):
    put(filename, content)
    with pytest.raises(UserError, match=message):
        load_dataset(filename.partition("/")[0])
