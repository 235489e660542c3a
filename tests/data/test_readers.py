"""What all formats share: columns, labels, encodings and archives."""

import gzip
import json
import re

import pytest

from rnli_jax.util.errors import UserError
from tests.data.writers import NAMES, as_csv, as_json_lines, as_parquet, as_workbook, as_zip, by_column

ROWS = [("The café isn\u2019t open.", "H", "neutral"), ("P", "two\r\nlines", "entailment")]


def labelled(*labels):
    return as_json_lines([("P", "H", label) for label in labels])


def labels_of(rows):
    return [label for _, _, label in rows]


@pytest.mark.parametrize(
    "names",
    [
        (" Sentence2", "Gold Label", "SENTENCE 1"),
        ("sentence_B", "entailment_judgment", "sentence_A"),
        ("Hypothesis", "LABEL", "context"),
        ("text_b", "labels", "text_a"),
        ("hypo", "label", "premise"),
        ("Hyp", "lbl", "Prem"),
        ("h", "entailment", "t"),
        ("claim", "gold", "evidence"),
    ],
)
def test_columns_are_found_by_name(read, names):
    fields = {"pairID": "7", "sentence1_parse": "(P)", **dict(zip(names, ("H", "neutral", "P"), strict=True))}
    table = "\t".join(fields) + "\n" + "\t".join(fields.values())
    assert read(table) == read(json.dumps(fields)) == [("P", "H", "neutral")]


def test_a_sure_name_outranks_a_vague_one(read):
    assert read("text,premise,hypothesis,class,label\nT,P,H,x,e") == [("P", "H", "entailment")]


def test_options_name_the_columns(read):
    table = "premise,hypothesis,label,verdict,Writer Id\nA,B,neutral,contradiction,w1"
    pairs = read.pairs(table, ":premise=hypothesis:hypothesis=premise:label=Verdict:categories=writer id")
    assert (pairs.premises, pairs.hypotheses, pairs.labels.tolist()) == (["B"], ["A"], [2])
    assert pairs.categories == {"writer_id": ["w1"]}


@pytest.mark.parametrize(
    "content", ["premise,hypothesis,verdict\nP,H,e", '{"premise":"P","hypothesis":"H","verdict":1}']
)
def test_labels_under_an_unusual_name_are_pointed_out(read, content):
    assert read(content) == [("P", "H", None)]
    assert "['verdict'] holds the labels, add :label=NAME" in read.warnings


def test_labels_are_mapped_by_name_however_they_are_spelled(read):
    spellings = {
        "contradiction": [" Contradiction ", "c", "contradicts"],
        "entailment": ["ENTAILMENT", "e", "entailed", "entails"],
        "not_entailment": ["non-entailment", "Not entailment", "not-entailed", "NotEntailment"],
        None: ["", None, "hidden", float("nan")],
    }
    for name, written in spellings.items():
        assert labels_of(read(labelled(*written))) == [name] * len(written)


@pytest.mark.parametrize("mark", ["-", -1, "-1", -1.0])
def test_a_row_without_consensus_is_dropped_and_counted(read, mark):
    pairs = read.pairs(labelled("entailment", mark, "neutral", "contradiction"))
    assert (pairs.labels.tolist(), pairs.dropped) == ([0, 1, 2], {"no consensus": 1})


def test_the_same_pairs_under_two_label_orders_are_the_same(read):
    one = read(labelled(0, "1.00E+00", 2.0), ":labels=entailment/neutral/contradiction")
    assert one == read(labelled(1, 2, 0), ":labels=c/e/n")
    assert labels_of(one) == ["entailment", "neutral", "contradiction"]


def test_any_spelling_can_be_given_a_meaning(read):
    pairs = read.pairs(labelled(True, "N", -1, "n/a"), ":labels=true=entailment/n=not_entailment/-1=c/N%2FA=-")
    assert (pairs.labels.tolist(), pairs.dropped) == ([0, 3, 2], {"no consensus": 1})


def test_neutral_beside_entails_is_scitails_not_entailment(read):
    assert labels_of(read(labelled("entails", "neutral"))) == ["entailment", "not_entailment"]
    assert "two-way" in read.warnings
    assert labels_of(read(labelled("entails", "neutral"), ":labels=neutral=neutral"))[1] == "neutral"
    assert labels_of(read(labelled("entails", "neutral", "contradicts")))[1] == "neutral"


@pytest.mark.parametrize(
    "encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32", "cp1252", "mac_roman"]
)
def test_the_usual_encodings_need_no_option(read, encoding):
    rows = [("The café isn\u2019t open today.", "The shop is closed, so we go home.", "contradiction"), ROWS[1]]
    assert read(as_csv(rows).encode(encoding)) == rows
    assert ("which gives 'é isn\u2019t open" in read.warnings) == (not encoding.startswith("utf"))


@pytest.mark.parametrize(
    ("encoding", "text"),
    [
        ("cp1251", "Собака бежит по зелёному полю"),
        ("koi8_r", "Собака бежит по зелёному полю"),
        ("shift_jis", "犬が公園で走っている。"),
        ("gbk", "一只狗在公园里跑步。"),
        ("big5", "一隻狗在公園裡跑步。"),
        ("cp949", "개가 공원에서 달리고 있다."),
        ("cp1250", "Pies biegł szybko przez łąkę, a mała dziewczynka się śmiała"),
        ("cp1256", "الكلب يركض في الحديقة الكبيرة"),
    ],
)
def test_other_code_pages_are_read_and_named(read, encoding, text):
    rows = [(text, text[:8].strip(), "contradiction")] * 3
    assert read(as_csv(rows).encode(encoding)) == rows
    confirmed = re.search(r"add (:encoding=[\w-]+)", read.warnings)[1]
    assert (read(as_csv(rows).encode(encoding), confirmed), read.warnings) == (rows, "")


def test_a_stray_byte_in_utf_8_is_refused_at_its_line(read):
    rows = [("Собака бежит по зелёному полю", "Собака спит", "neutral")] * 50
    with pytest.raises(UserError, match="line 52: byte 0xe9 is not UTF-8"):
        read(as_csv(rows).encode() + b"caf\xe9,H,neutral\n")


def test_millions_of_blank_lines_are_refused(read):
    with pytest.raises(UserError, match="limit of 3,000,000 lines"):
        read(as_csv(ROWS) + "\n" * 3_000_000)


def test_one_odd_character_at_the_end_of_a_long_file_is_seen(read):
    rows = [("A man is walking in the park.", "H", "contradiction")] * 9000 + [("The café", "H", "neutral")]
    assert read(as_csv(rows).encode("cp1252")) == read(as_csv(rows)) == rows


@pytest.mark.parametrize(
    "content",
    [as_csv(ROWS).encode(), as_json_lines(ROWS).encode(), as_parquet(by_column(ROWS))],
    ids=["csv", "jsonl", "parquet"],
)
def test_any_format_may_be_gzipped_or_zipped(read, content):
    assert read(gzip.compress(content)) == read(as_zip({"README": "x", "d/f": content})) == ROWS


def test_a_workbook_may_be_gzipped_or_zipped(read):
    content = as_workbook({"Pairs": [NAMES, ROWS[0]]})
    assert read(gzip.compress(content)) == read(as_zip({"f.xlsx": content})) == ROWS[:1]


def test_one_file_of_an_archive_can_be_chosen(read):
    archive = as_zip({"d/a.csv": as_csv(ROWS[:1]), "d/b.csv": as_csv(ROWS[1:])})
    assert read(archive, ":member=b.csv") == read(archive, ":member=d/b.csv") == ROWS[1:]
    with pytest.raises(UserError, match=r"archive of 2 files .*pairs:member=d/a\.csv"):
        read(archive)


def test_source_files_are_read_with_their_labels_by_either_name(read):
    sentences, labels = "P .|||H .\r\n\r\nQ ||| I\r\n", "not-entailed\nentailed\n\n"
    expected = [("P .", "H .", "not_entailment"), ("Q", "I", "entailment")]
    assert read(as_zip({"source_file/b_source_file": sentences, "source_file/b_lbl_file": labels})) == expected
    assert labels_of(read(sentences, name="b_source_file")) == [None, None]
    assert "no b_lbl_file beside it" in read.warnings
    assert read(labels, name="b_lbl_file") == read(sentences, name="b_source_file") == expected


@pytest.mark.parametrize(
    ("sentences", "labels", "message"),
    [
        ("P|||H\nQ|||I", "e", "c_source_file, line 2: this pair has no label"),
        ("P|||H", "e\nn", "c_lbl_file, line 2: this label has no pair"),
        ("P|||H\nQ I", "e\nn", r"line 2: the line must have \|\|\| once"),
        ("P||||H", "e", r"line 1: the line must have \|\|\| once"),
        ("P|||H", "nuetral", r"line 1 of c_lbl_file\): 'nuetral' is not a label"),
        ("P|||H\n\nQ|||I", "e\n\n\nn", "labels may be shifted"),
    ],
)
def test_source_files_that_do_not_match_are_refused(read, sentences, labels, message):
    (read.folder / "c_lbl_file").write_text(labels)
    with pytest.raises(UserError, match=message):
        read(sentences, name="c_source_file")


@pytest.mark.parametrize(
    ("content", "options", "message"),
    [
        ("", "", "holds no pairs"),
        (as_csv([]), "", "holds no pairs"),
        (labelled(-1), "", "holds no pairs.* no consensus: 1.* `rnli predict`"),
        (labelled("e", 0), "", "line 2: '0' is not a label.*:labels=0="),
        (labelled(0, 2), ":labels=e/n", r"line 2: '2' is none of those that :labels= gives \(0, 1\)"),
        (labelled("nuetral"), "", "line 1: 'nuetral' is not a label.*:labels=nuetral=neutral"),
        (labelled(True, False), "", "line 1: 'True' is not a label.*:labels=false=not_entailment/true=entailment"),
        ("premise,sentence1,hypothesis\n", "", "line 1: both 'premise' and 'sentence1'.*:premise=premise"),
        ("premise,hypothesis,label,label\n", "", "line 1: both 'label' and 'label'.*Rename one"),
        ('{"premise": "P", "guess": "H"}', "", "line 1: no field is called hypothesis .*'guess'.*:hypothesis=NAME"),
        (as_csv(ROWS), ":label=gold", "line 1: no field is called gold"),
        (as_csv(ROWS), ":categories=genre", "line 1: no field is called genre"),
        (as_csv(ROWS), ":premise=label:label=label", "one field two roles"),
        (as_csv(ROWS).encode() + b"\xe9,H,e", ":encoding=utf-8", "line 5: byte 0xe9 is not UTF-8 text"),
        (as_csv(ROWS), ":encoding=ascii", "line 2: byte 0xc3 is not ASCII text"),
        (as_csv(ROWS), ":encoding=utf-16", "line 1: "),
        (f"```csv\n{as_csv(ROWS)}```", "", "Markdown code fence"),
        (f"// mine\n{labelled('e')}", "", "or a comment"),
        ("version https://git-lfs.github.com/spec/v1\noid sha256:00\n", "", "Git LFS pointer.*git lfs pull"),
        (b"\xd0\xcf\x11\xe0\xa1", "", "old Excel file"),
        (as_zip({"META-INF/manifest.xml": "", "content.xml": ""}), "", "OpenDocument"),
        (as_zip({"a.zip": as_zip({"a": ""})}), "", "archive inside an archive"),
        (as_zip({"a": ""}), ":member=b", r"no member called b among its 1 file \(a\)"),
    ],
    ids=lambda value: value if isinstance(value, str) and len(value) < 40 else "",
)
def test_a_fault_is_named_with_its_line_and_its_remedy(read, content, options, message):
    with pytest.raises(UserError, match=message):
        read(content, options)
