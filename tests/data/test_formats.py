"""What is particular to each format."""

import csv
import datetime
import gzip
import json
import tracemalloc
from unittest import mock

import pyarrow as pa
import pytest

from rnli_jax.data.files import MAX_LINE_BYTES, TextFile
from rnli_jax.data.readers import read_pairs
from rnli_jax.data.records import ReadRequest
from rnli_jax.data.sources import load_dataset
from rnli_jax.util.errors import UserError
from tests.data.writers import (
    NAMES,
    as_csv,
    as_json_lines,
    as_literal_tsv,
    as_parquet,
    as_rte,
    as_workbook,
    as_zip,
    by_column,
    edited_zip,
    objects,
)

ROWS = [('A man, tall, said "hi".', "007", "neutral"), ("P; Q", "NA", "entailment")]
CSV = as_csv(ROWS, lineterminator="\n")
HEADER = "premise,hypothesis,label\n"
LINE = as_json_lines([("P", "H", "neutral")])
SHEET = "xl/worksheets/sheet1.xml"


@pytest.mark.parametrize(
    "content",
    [
        as_csv(ROWS, delimiter=";"),
        as_csv(ROWS, delimiter="|"),
        as_csv(ROWS, delimiter="\t"),
        as_csv(ROWS, quoting=csv.QUOTE_ALL),
        as_literal_tsv(ROWS),
        CSV.replace("\n", "\r"),
        CSV.replace("\n", ",,\n"),
        CSV.replace("\n", "\n\n , ,\n"),
        CSV.replace(HEADER, " PREMISE , Hypothesis ,label \n "),
        CSV.replace(",0", " , 0").replace(",n", " ,\u00a0N").replace("P;", "  P;"),
        CSV.replace("label", "label,note,more"),
        "# a comment\n" + CSV,
        'sep=,\nOur "pairs, 2024\n\nExported;by;me\n' + CSV,
    ],
)
def test_a_table_as_people_save_it_gives_the_same_pairs(read, content):
    pairs = read.pairs(content)
    assert (read(content), pairs.dropped) == (ROWS, {})


def test_tables_joined_with_their_headers_are_read(read):
    assert read(("\ufeff" + CSV) * 2) == ROWS * 2
    assert read.pairs(("\ufeff" + CSV) * 2).dropped == {"repeated header": 1}


def test_a_table_without_a_header_is_read_as_told_or_with_a_warning(read):
    assert read("7~e~H~P", ":columns=id/label/hypothesis/premise:separator=~") == [("P", "H", "entailment")]
    assert read("P, Q\tH\tneutral") == [("P, Q", "H", "neutral")]
    assert "has no header" in read.warnings


@pytest.mark.parametrize(
    "premises", [['"Stop, he said', '"Go"', '5" tall'], ['"Stop', "and", 'go"'], ['"Stop," he said', '"Go"'], ['"']]
)
def test_an_unmatched_quotation_mark_swallows_no_rows(read, premises):
    rows = [(premise, "H", "neutral") for premise in premises]
    assert read(as_literal_tsv(rows)) == rows


def test_an_unmatched_mark_in_a_csv_is_text_if_the_rows_are_whole(read):
    assert read(HEADER + '"Stop,H,n\n"Go",I,e') == [('"Stop', "H", "neutral"), ('"Go"', "I", "entailment")]
    assert "line 2" in read.warnings


@pytest.mark.parametrize(("written", "meant"), [('"Hi."', '"Hi."'), ('"Hi, Jo."', "Hi, Jo.")])
def test_marks_between_tabs_that_could_be_either_get_a_warning_and_an_option(read, written, meant):
    content = as_literal_tsv([(written, "H", "neutral")])
    assert read(content)[0][0] == meant
    assert ":quotes=" in read.warnings
    assert [read(content, f":quotes={habit}")[0][0] for habit in ("text", "csv")] == [written, written[1:-1]]
    assert not read.warnings


@pytest.mark.parametrize(
    "content",
    [
        ("\ufeff" + as_json_lines(ROWS[:1])) + "\r\n\ufeff" + as_json_lines(ROWS[1:]),
        as_json_lines(ROWS, indent=2),
        json.dumps({"tags": ["a"], "info": {"n": 2}, "pairs": objects(ROWS)}),
        json.dumps({name: dict(enumerate(values)) for name, values in by_column(ROWS).items()}),
        json.dumps({"columns": NAMES, "index": [0, 1], "data": ROWS}),
        json.dumps(dict(enumerate(objects(ROWS)))),
        json.dumps([NAMES, *ROWS]),
    ],
)
def test_each_shape_of_json_gives_the_same_pairs(read, content):
    assert read(content) == ROWS


def test_a_json_document_may_be_one_line_of_any_length(read):
    rows = [("P" * 50_000, f"H{row}", "neutral") for row in range(50)]
    assert read(json.dumps(objects(rows))) == read(json.dumps({"data": objects(rows)})) == rows


def test_one_list_of_a_json_document_can_be_chosen(read):
    content = json.dumps({"train": objects(ROWS[:1]), "test": objects(ROWS[1:])})
    assert read(content, ":member=test") == ROWS[1:]
    with pytest.raises(UserError, match=r"under train and test.*:member=train"):
        read(content)


@pytest.mark.parametrize(
    ("written", "attribute", "meant"),
    [
        (["YES", "NO"], "entailment", ["entailment", "not_entailment"]),
        (["TRUE", "FALSE"], "value", ["entailment", "not_entailment"]),
        (["ENTAILMENT", "NO ENTAILMENT"], "entailment", ["entailment", "not_entailment"]),
        (["YES", "UNKNOWN", "NO"], "entailment", ["entailment", "neutral", "contradiction"]),
        (["ENTAILMENT", "UNKNOWN", "CONTRADICTION"], "entailment", ["entailment", "neutral", "contradiction"]),
    ],
)
def test_the_xml_of_each_rte_challenge_is_read(read, written, attribute, meant):
    body = as_rte([("Tom & Zoë nap.", "H", label) for label in written], attribute)
    content = f'<?xml version="1.0" encoding="UTF-8"?>\n<!DOCTYPE entailment-corpus SYSTEM "rte.dtd">\n{body}'
    assert read(content) == [("Tom & Zoë nap.", "H", label) for label in meant]
    assert read.pairs(content).ids[:2] == ["1", "2"]


@pytest.mark.parametrize("annotators", ["label1", "label1\tlabel2\tlabel3"])
def test_the_gold_label_is_last_however_many_annotators_a_row_has(read, annotators):
    rows = ["P\tH\te\te", "P\tI\te\tn\tn\tn\te\tn", "P\tJ\tn\tc\tc\t\tc"]
    content = "\n".join([f"sentence1\tsentence2\t{annotators}\tgold_label", *rows])
    assert read(content) == [("P", "H", "entailment"), ("P", "I", "neutral"), ("P", "J", "contradiction")]
    with pytest.raises(UserError, match="line 5: the header has"):
        read(content + "\nP\tQ\tH\te\te\te\te")


@pytest.mark.parametrize("write", [as_json_lines, lambda rows: as_parquet(by_column(rows))])
def test_a_null_sentence_is_an_empty_cell(read, write):
    rows = [("P", None, "neutral"), (None, "H", "entailment")]
    assert read(write(rows)) == read(as_csv(rows)) == [("P", "", "neutral"), ("", "H", "entailment")]


def test_parquet_labels_take_their_names_from_hugging_face_metadata(read):
    features = {"label": {"names": ["contradiction", "entailment"], "_type": "ClassLabel"}}
    columns = {"premise": [b"P"] * 3, "hypothesis": ["H"] * 3, "label": [0, 1, -1], "id": [[1], [], None]}
    content = as_parquet(columns, {"huggingface": json.dumps({"info": {"features": features}})})
    assert read.pairs(content).labels.tolist() == [2, 0]
    assert read.pairs(content, ":labels=e/n").labels.tolist() == [0, 1]


def test_a_workbook_is_read_from_its_one_visible_sheet_of_pairs(read):
    table = [["Our pairs"], [], [None, *NAMES], [None, " P ", 42, 0, "a note"], [], [None, True, "a_x000D_b", 1.0]]
    content = as_workbook({"Notes": [["Read me"]], "Hidden": [NAMES, ROWS[0]], "Pairs": table})
    assert read(content, ":labels=e/n") == [("P", "42", "entailment"), ("TRUE", "a\rb", "neutral")]
    assert read(content, ":sheet=hidden") == ROWS[:1]


def test_a_workbook_that_understates_its_size_loses_no_row(read):
    content = as_workbook({"Pairs": [NAMES, *ROWS]})
    assert read(edited_zip(content, SHEET, lambda xml: xml.replace(b"A1:C3", b"A1:B2"))) == ROWS


def test_a_formula_gives_its_result(read):
    content = as_workbook({"Pairs": [NAMES, ROWS[0], ("P", "=A3", "n")]})

    def with_result(xml):
        before, _, after = xml.partition(b'<c r="B3">')
        return before + b'<c r="B3" t="str"><f>A3</f><v>P</v></c>' + after.partition(b"</c>")[2]

    assert read(edited_zip(content, SHEET, with_result)) == [ROWS[0], ("P", "P", "neutral")]


def test_cells_merged_down_a_column_share_their_text(read):
    content = as_workbook({"Pairs": [NAMES, ("P", "H", "e"), (None, "I", "n"), (None, "J", "c")]})
    merge = b'</sheetData><mergeCells count="1"><mergeCell ref="A2:A3"/></mergeCells>'
    rows = read(edited_zip(content, SHEET, lambda xml: xml.replace(b"</sheetData>", merge)))
    assert [premise for premise, _, _ in rows] == ["P", "P", ""]


@pytest.mark.parametrize("separator", ",\t")
@pytest.mark.parametrize(("label", "options"), [("e", ""), ("0", ":labels=e/n")])
def test_a_ragged_row_does_not_let_two_stray_marks_merge_rows(read, separator, label, options):
    content = (HEADER + f'"Stop,H,{label}\nP, Q,I,{label}\nHe is 6\' 2",J,{label}\n').replace(",", separator)
    with pytest.raises(UserError, match=r"line 2: .*:quotes=text or :quotes=csv"):
        read(content, options)
    assert len(read(content, options + ":quotes=csv")) == 1
    assert read(as_csv([("a, b, d\nd, f, g", "H", label)]), options) == [("a, b, d\nd, f, g", "H", "entailment")]


def test_a_csv_cut_within_its_only_quoted_field_gets_a_warning(read):
    read('label,premise,hypothesis\ne,P,H\nn,P,"Half of')
    assert "line 3: a quotation mark opens a field, and none closes it" in read.warnings


@pytest.mark.parametrize(
    "content",
    [
        '"","premise","hypothesis","label"\n"1","A ""b"", c","H",0\n"2","P",NA,NA\n',
        '"premise"\t"hypothesis"\t"label"\n"A \\"b\\", c"\t"H"\t0\n"P"\tNA\tNA\n',
        '"premise"\t"hypothesis"\t"label"\n"1"\t"A \\"b\\", c"\t"H"\t0\n"2"\t"P"\tNA\tNA\n',
        'id\tpremise\thypothesis\tlabel\n1\tx\tA "b", c\tH\te\n2\ty\tP\tNA\tNA\n',
        HEADER + '"A \\"b\\", c",H,0\nP,NA,\n',
    ],
)
def test_tables_from_r_and_spark_are_read(read, content):
    assert read(content, ":labels=e/n") == [('A "b", c', "H", "entailment"), ("P", "NA", None)]


def test_a_quoted_header_shows_that_marks_between_tabs_enclose_fields(read):
    assert (read('"premise"\t"hypothesis"\n"P"\tNA\n'), read.warnings) == ([("P", "NA", None)], "")


def test_an_extra_last_column_is_not_taken_for_row_numbers(read):
    with pytest.raises(UserError, match="line 2: the header has 4 columns, but this row has 5"):
        read("id," + HEADER + "1,P,H,e,note\n")


@pytest.mark.parametrize(
    ("content", "option"),
    [
        (json.dumps({"train": objects(ROWS)}), "member"),
        (json.dumps(objects(ROWS)), "member"),
        (LINE, "member"),
        (CSV, "member"),
        (as_workbook({"train": [NAMES, *ROWS]}), "member"),
        (CSV, "sheet"),
    ],
    ids=["document", "list", "lines", "csv", "workbook", "sheet"],
)
def test_asking_for_a_part_that_is_not_there_does_not_give_another(read, content, option):
    with pytest.raises(UserError, match="called test"):
        read(content, f":{option}=test")


def test_a_member_is_chosen_by_its_whole_path_first(read):
    assert read(as_zip({"dev.csv": CSV, "old/dev.csv": HEADER}), ":member=dev.csv") == ROWS


@pytest.mark.parametrize("write", [as_json_lines, lambda rows: as_parquet(by_column(rows))])
def test_a_row_of_nulls_is_dropped_and_counted(read, write):
    content = write([ROWS[0], (None, None, None), ROWS[1]])
    assert (read(content), read.pairs(content).dropped) == (ROWS, {"empty row": 1})


def test_a_header_is_never_a_pair(read):
    assert read("premise,hypothesis\nP,H", ":columns=premise/hypothesis") == [("P", "H", None)]
    with pytest.raises(UserError, match="line 3: this is a header with the columns in another order"):
        read("premise,hypothesis\nP,H\nhypothesis,premise\nH,P")


def test_n_beside_y_is_not_taken_for_neutral(read):
    content = HEADER + "P,H,y\nP,I,n"
    with pytest.raises(UserError, match=r"line 3: 'n' is none of those.*:labels=n=not_entailment/y=entailment"):
        read(content, ":labels=y=entailment")
    assert read(content, ":labels=y=entailment/n=not_entailment")[1] == ("P", "I", "not_entailment")


FAULTS = [
    (HEADER + "P H,neutral", "line 2: the header has 3 columns, but this row has 2"),
    (HEADER + "P, Q,H,neutral", "line 2: the header has 3 columns, but this row has 4"),
    ("label,premise,hypothesis,id\ne,P H,7", "line 2: the header has 4 columns, but this row has 3"),
    (CSV + '"two\nlines",H,e\n"cut, short', "line 6: a quotation mark opens a field, and none closes it"),
    (CSV + '"a" b, c,H,e', "line 4: text follows the quotation mark"),
    (HEADER + 'P,H,e\n"Stop,H,e\ngo",I,n', "line 3: .* Add :quotes=text or :quotes=csv"),
    ("A,H,neutral\n" + CSV, "line 1: this looks like a pair, but it is above the header"),
    ("Title\nfirst,second,third\nA,B,x", r"line 2: no field .*\['first', 'second', 'third'\].*:premise=.*:columns="),
    ("Some prose.", "line 1: this is neither JSON nor a table"),
    (LINE + "\n" + LINE[:-5] + "\n" + LINE, "line 3: this is not valid JSON"),
    (LINE + "7", "line 2: 7 is not a JSON object"),
    (f"[{LINE},\n{LINE}", "line 1: .*Expecting ',' delimiter at the end, in line 4"),
    (f"[{LINE}, 1]", "item 2: 1 is not a JSON object"),
    (LINE.replace('"H"', "7"), "line 1: the hypothesis is 7"),
    (LINE.replace('"P"', '"\\ud83d"'), "line 1: the premise is not whole Unicode"),
    (LINE + LINE.replace("}", ', "label": "e"}'), "line 2: .*the key 'label' appears twice"),
    ('{"a": ' + "[" * 100_000, "line 1: .*recursion"),
    ('{"a": ' + "1" * 5000 + "}", "line 1: .*5000 digits"),
    (HEADER + "x" * (MAX_LINE_BYTES + 1) + ",H,e", "line 2: .* limit of 1,048,576 characters"),
    (LINE.replace("P", "x" * (MAX_LINE_BYTES + 1)), "line 1: .* limit of 1,048,576 characters"),
    ("<corpus><pair></corpus>", "cannot be read as XML: mismatched tag: line 1"),
    ('<!DOCTYPE a [<!ENTITY b "c">]><a><pair>&b;</pair></a>', "cannot be read as XML: EntitiesForbidden"),
    ("<html><body>Not found</body></html>", "has no <pair> elements"),
    ('{"premise": ["P", "Q"], "hypothesis": ["H"]}', "columns premise and hypothesis do not have the same rows"),
    ('{"data": [{"a": "P", "b": "H"}]}', r"item 1: no field is called premise.*\['a', 'b'\]"),
    (as_parquet(by_column([(b"\xff", "H", "e")])), "row 1: the premise is not whole Unicode"),
    (as_parquet(by_column([("P", "H", 0)])), "row 1: '0' is not a label"),
    (as_parquet(by_column(ROWS))[:-9], "damaged or cut short"),
    (as_workbook({"A": [NAMES], "B": [NAMES]}), "sheets A and B. Choose, as in :sheet=A"),
    (as_workbook({"A": [NAMES, ("P", datetime.date(2024, 3, 4))]}), "sheet A, row 2: the hypothesis is the date"),
    (as_workbook({"A": [NAMES, ("=B2", "H")]}), "sheet A, row 2: the premise is a formula without a result"),
    (edited_zip(as_workbook({"A": [NAMES]}), SHEET, lambda xml: xml[:-20]), "damaged"),
]


@pytest.mark.parametrize(("content", "message"), FAULTS, ids=[message for _, message in FAULTS])
def test_a_fault_is_named_with_its_place(read, content, message):
    with pytest.raises(UserError, match=message):
        read(content)


def test_running_out_of_memory_is_not_reported_as_damage(tmp_path):
    (path := tmp_path / "pairs.parquet").write_bytes(as_parquet(by_column(ROWS)))
    exhausted = mock.patch("pyarrow.parquet.ParquetFile.iter_batches", side_effect=pa.ArrowMemoryError)
    with exhausted, pytest.raises(UserError, match=r"pairs\.parquet holds more text than fits in memory"):
        load_dataset(str(path))


def endless(start, piece="x"):
    return gzip.compress(start.encode()) + gzip.compress((piece * (MAX_LINE_BYTES // len(piece))).encode()) * 1000


HUGE = {
    "zip of blank lines": lambda: as_zip({"pairs.csv": "\n" * (70 << 20)}),
    "blank lines": lambda: endless(HEADER, "\n"),
    "line": lambda: endless(HEADER),
    "json string": lambda: endless(LINE + '{"premise": "'),
    "parquet": lambda: as_parquet(by_column([("x" * (70 << 20), "H", "e")]), compression="zstd"),
    "repeated parquet cell": lambda: as_parquet(
        {"premise": pa.DictionaryArray.from_arrays([0] * 200, ["x" * (1 << 20)]), "hypothesis": ["H"] * 200},
        store_schema=False,
        compression="zstd",
    ),
    "xlsx": lambda: edited_zip(
        as_workbook({"A": [NAMES]}), SHEET, lambda xml: xml.replace(b"</row>", b"x" * (70 << 20))
    ),
}


@pytest.mark.parametrize("kind", HUGE)
def test_a_file_that_unpacks_past_the_limit_is_refused_without_being_held_in_memory(read, kind):
    content = HUGE[kind]()
    tracemalloc.start()
    try:
        with pytest.raises(UserError, match="more than the limit, which is 200 times its size or 64 MiB"):
            read(content)
        assert tracemalloc.get_traced_memory()[1] < (80 if kind == "repeated parquet cell" else 10) << 20
    finally:
        tracemalloc.stop()


def test_a_file_past_the_largest_size_is_refused_unread(tmp_path):
    with (tmp_path / "pairs.csv").open("wb") as stream:
        stream.truncate((8 << 30) + 1)
    with pytest.raises(UserError, match="limit of 8 GiB"):
        read_pairs(TextFile(tmp_path / "pairs.csv"), ReadRequest())
