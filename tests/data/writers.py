"""Writes tables in each format with other people's code, and reads them back with ours."""

import csv
import io
import json
import zipfile
from xml.etree import ElementTree

import openpyxl
import pyarrow as pa
import pyarrow.parquet as pq

from rnli_jax.data import readers, summary
from rnli_jax.data.options import parse_options
from rnli_jax.data.records import ReadRequest

NAMES = ("premise", "hypothesis", "label")


def rows_of(pairs):
    return [tuple(row[name] for name in NAMES) for row in summary.rows(pairs)]


class Reader:
    """Reads content as a file would be read, but for the cache. `warnings` are those of the last reading."""

    def __init__(self, folder):
        self.folder, self.warnings = folder, ""

    def pairs(self, content, options="", name="pairs"):
        path, request = self.folder / name, ReadRequest(parse_options(options))
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        pairs = readers.read_pairs(readers.files_to_read(path, request.options)[0], request)
        self.warnings = " ".join(request.warnings)
        return pairs

    def __call__(self, *arguments, **keywords):
        return rows_of(self.pairs(*arguments, **keywords))


def objects(rows):
    return [dict(zip(NAMES, row, strict=True)) for row in rows]


def by_column(rows):
    return {name: [row[index] for row in rows] for index, name in enumerate(NAMES)}


def as_json_lines(rows, **options):
    return "".join(json.dumps(row, **options) + "\n" for row in objects(rows))


def as_csv(rows, **options):
    text = io.StringIO()
    csv.writer(text, **options).writerows([NAMES, *rows])
    return text.getvalue()


def table_of(items):
    text = io.StringIO()
    csv.writer(text).writerows([items[0], *(item.values() for item in items)])
    return text.getvalue()


def parquet_of(items):
    return as_parquet(pa.Table.from_pylist(items).to_pydict())


def as_rte(rows, attribute="entailment"):
    corpus = ElementTree.Element("entailment-corpus")
    for number, (premise, hypothesis, label) in enumerate(rows, start=1):
        pair = ElementTree.SubElement(corpus, "pair", {"id": str(number), attribute: label or ""})
        ElementTree.SubElement(pair, "t").text, ElementTree.SubElement(pair, "h").text = premise, hypothesis
    return ElementTree.tostring(corpus, "unicode")


def as_literal_tsv(rows):
    return "".join("\t".join(field or "" for field in row) + "\n" for row in [NAMES, *rows])


def as_parquet(columns, metadata=None, **options):
    content = io.BytesIO()
    pq.write_table(pa.table(columns, metadata=metadata), content, **options)
    return content.getvalue()


def as_workbook(sheets, *, all_text=False):
    book, content = openpyxl.Workbook(), io.BytesIO()
    book.remove(book.active)
    for title, rows in sheets.items():
        sheet = book.create_sheet(title)
        sheet.sheet_state = "hidden" if title == "Hidden" else "visible"
        for row in rows:
            sheet.append(row)
        for cell in (cell for row in sheet.iter_rows() for cell in row if all_text and cell.value):
            cell.data_type = "s"
    book.save(content)
    return content.getvalue()


def as_zip(members):
    content = io.BytesIO()
    with zipfile.ZipFile(content, "w", zipfile.ZIP_DEFLATED) as archive:
        for name, member in members.items():
            archive.writestr(name, member)
    return content.getvalue()


def edited_zip(content, name, edit):
    with zipfile.ZipFile(io.BytesIO(content)) as archive:
        members = {each: archive.read(each) for each in archive.namelist()}
    assert edit(members[name]) != members[name]
    return as_zip(members | {name: edit(members[name])})
