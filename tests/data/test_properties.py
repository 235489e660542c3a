"""Any text survives each format, and no damage to a file gives anything but pairs or a message."""

import csv
import gzip
import json
import random
import shlex

import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st

from rnli_jax.data import layouts
from rnli_jax.data.files import TextFile
from rnli_jax.data.label_names import NLI_LABELS
from rnli_jax.data.options import parse_options, typed
from rnli_jax.data.records import ReadRequest, collect
from rnli_jax.data.spec import options_of, parse_spec
from rnli_jax.util.errors import UserError
from tests.data import writers
from tests.data.writers import NAMES, as_csv, as_json_lines, as_literal_tsv, as_parquet, by_column, objects

seeded = settings(derandomize=True, deadline=None, max_examples=40, database=None)
TRICKY = [("NA", "null", None), ("007", "1e3", "neutral"), ("a\u2028b", "[{" * 200, None), ("=1+1", "#N/A", "neutral")]


def rows(exclude="", strip=False, labels=(*NLI_LABELS, None), **alphabet):
    """Half of the text is made of the characters that mean something to a parser."""
    exclude += "\0"  # in a short file, that is the sign of UTF-16
    special = [character for character in '",;|\t\r\n \\a\ufeff' if character not in exclude]
    text = st.text(st.characters(codec="utf-8", exclude_characters=exclude, **alphabet)) | st.text(special, max_size=6)
    text = text.map(str.strip) if strip else text
    row = st.tuples(text, text, st.sampled_from(labels))
    return st.lists(row.filter(any), min_size=1, max_size=4)


@pytest.mark.parametrize(
    "write",
    [
        as_json_lines,
        lambda rows: as_json_lines(rows, ensure_ascii=False),
        lambda rows: json.dumps(objects(rows)),
        lambda rows: json.dumps({"version": 1, "data": objects(rows)}, indent=2, ensure_ascii=False),
        lambda rows: json.dumps(by_column(rows)),
        lambda rows: as_parquet(by_column(rows)),
        lambda rows: as_csv(rows, quoting=csv.QUOTE_ALL),
        lambda rows: gzip.compress(as_csv(rows, quoting=csv.QUOTE_ALL, delimiter="\t").encode("utf-16")),
    ],
    ids=["jsonl", "raw jsonl", "array", "document", "columns", "parquet", "quoted csv", "quoted tsv"],
)
@seeded
@given(rows())
@example(TRICKY)
def test_any_text_survives_exactly(read, write, table):
    assert read(write(table)) == table


@pytest.mark.parametrize("delimiter", [",", ";", "\t"])
@settings(seeded, max_examples=80)
@given(rows(strip=True))
@example(TRICKY)
@example([("", "a\tb", None)])
@example([("a\t\t\nb", "", "neutral"), (";", "a\n;", "neutral")])
def test_any_text_survives_a_csv_writer(read, delimiter, table):
    content = as_csv(table, delimiter=delimiter)
    assert read(content, ":quotes=csv") == table
    # Each line of a field can itself look like a whole row. Only then may the option be needed, and it is named.
    try:
        outcome = "same" if read(content) == table else read.warnings
    except UserError as error:
        outcome = str(error)
    assert outcome == "same" or (":quotes=csv" in outcome and len(content.splitlines()) > 1 + len(table))


@settings(seeded, max_examples=80)
@given(rows(exclude="\t\r\n", strip=True))
@example(TRICKY)
def test_any_line_of_text_survives_a_table_without_quoting(read, table):
    assert read(as_literal_tsv(table), ":quotes=text") == table
    # Unaided, only marks that a CSV writer could have made may be read as quoting, and no row may be lost.
    unaided = read(as_literal_tsv(table))
    assert len(unaided) == len(table)
    if not any(text.lstrip("\ufeff ").startswith('"') and text.endswith('"') for row in table for text in row[:2]):
        assert unaided == table


@settings(seeded, max_examples=15)
@given(rows(exclude="\r\ufffe\uffff", strip=True, min_codepoint=32))  # XML cannot hold the rest
@example(TRICKY)
def test_any_text_survives_a_workbook(read, table):
    assert read(writers.as_workbook({"Pairs": [NAMES, *table]}, all_text=True)) == table


@seeded
@given(rows(exclude="\r\ufffe\uffff", strip=True, min_codepoint=32))
@example(TRICKY)
def test_any_text_survives_xml(read, table):
    assert read(writers.as_rte(table)) == table


@pytest.mark.parametrize("write", [writers.table_of, json.dumps, writers.parquet_of], ids=["csv", "json", "parquet"])
@seeded
@given(st.lists(st.text('017e.-ab "é,', min_size=1).map(str.strip).filter(bool), min_size=1, max_size=4))
def test_any_id_survives(read, write, ids):
    assert read.pairs(write([{"id": each, "premise": "P", "hypothesis": "H"} for each in ids])).ids == ids


@seeded
@given(st.text(st.characters(codec="utf-8"), min_size=1))
def test_any_value_in_advice_can_be_pasted(value):
    option = f":sheet={typed(value)}"
    assert shlex.split(option) == [option]
    assert options_of(*parse_spec(f"pairs.xlsx{option}")).sheet == value


@seeded
@given(rows(exclude="|\r\n\ufeff", strip=True, labels=NLI_LABELS))
def test_any_line_of_text_survives_source_files(read, table):
    (read.folder / "a_lbl_file").write_text("\n".join(label for _, _, label in table))
    assert read("\n".join(f"{p}|||{h}" for p, h, _ in table), name="a_source_file") == table


SAMPLE = [('He said, "é".', "H", "neutral"), ("two\nlines", "I", "entailment")]
FUZZED = {
    "jsonl": (layouts.any_format, as_json_lines(SAMPLE)),
    "document": (layouts.any_format, json.dumps({"data": objects(SAMPLE), "n": [2]})),
    "columns": (layouts.any_format, json.dumps(by_column(SAMPLE))),
    "split": (layouts.any_format, json.dumps({"columns": NAMES, "data": SAMPLE})),
    "csv": (layouts.any_format, as_csv(SAMPLE)),
    "tsv": (layouts.any_format, as_csv(SAMPLE, delimiter="\t")),
    "utf-16": (layouts.any_format, as_csv(SAMPLE).encode("utf-16")),
    "parquet": (layouts.any_format, as_parquet(by_column(SAMPLE))),
    "xlsx": (layouts.any_format, writers.as_workbook({"Pairs": [NAMES, *SAMPLE]})),
    "xml": (layouts.any_format, writers.as_rte(SAMPLE)),
    "a_source_file": (layouts.any_format, "P|||H\nQ|||I\n"),
    "recast": (layouts.recast, "text: P\nhypothesis: H\nentailed: entailed\npartof: test\n\n" * 2),
    "mpe": (
        layouts.mpe,
        "premise1\tpremise2\tpremise3\tpremise4\thypothesis\tgold_label\n" + "1.jpg#0/P\t" * 4 + "H\tneutral",
    ),
    "add_one_rte": (layouts.add_one_rte, "4.5\t1\t7\tred\tsnow\tP\tH\n" * 2),
    "sick": (layouts.sick, "sentence_A\tsentence_B\tentailment_label\tSemEval_set\nP\tH\tNEUTRAL\tTEST\n"),
    "joci": (layouts.joci, "CONTEXT,HYPOTHESIS,LABEL,CONTEXT_FROM,HYPOTHESIS_FROM\n" + "P,H,1,a,AGCI\n" * 12),
}


@pytest.mark.parametrize("name", FUZZED)
def test_a_damaged_file_gives_pairs_or_a_message_that_names_it(tmp_path, name):
    layout, whole = FUZZED[name]
    whole = whole if isinstance(whole, bytes) else whole.encode()
    file, rng, refusals = TextFile(tmp_path / name), random.Random(0), []
    for attempt in range(60 if name == "xlsx" else 250):
        content = bytearray(whole)
        for _ in range(attempt and rng.randint(1, 3)):
            at = rng.randrange(len(content) + 1)
            junk = rng.choice([rng.randbytes(2), bytes(rng.choices(b'{}[]":,;|\\\t\r\n 1\0', k=2))])
            content[at : at + rng.choice([0, 1, 2, 2, 20])] = junk[: rng.randint(0, 2)]
        file.path.write_bytes(content)
        try:
            collect(layout(file, ReadRequest(), "test"), file, ReadRequest())
        except UserError as error:
            refusals.append((attempt, str(error)))
    assert refusals[0][0] > 0  # the first attempt is the whole file
    assert all(str(file) in message for _, message in refusals)


@settings(seeded, max_examples=150)
@given(st.lists(st.sampled_from([*":=+/%,.~\0 1", "tfds", "snli", "test", "labels", "encoding", "separator", "e"])))
def test_any_spec_gives_parts_or_a_message(pieces):
    for parse in (lambda text: list(map(options_of, parse_spec(text))), lambda text: parse_options(f":{text}")):
        try:
            assert parse("".join(pieces))
        except UserError:
            continue
