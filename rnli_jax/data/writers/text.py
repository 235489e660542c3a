"""CSV, TSV and JSON Lines, all in UTF-8."""

import codecs
import csv
from typing import IO

from rnli_jax.data.label_names import NO_CONSENSUS_MARK, NUMBER
from rnli_jax.data.writers.values import Rows, as_json, as_text, column_names
from rnli_jax.util import console, formulas
from rnli_jax.util.wording import counted


def json_lines(rows: Rows) -> bytes:
    # Half of a surrogate pair becomes JSON's own escape for it.
    return "".join(f"{as_json(row)}\n" for row in rows).encode(errors="backslashreplace")


def write_delimited(rows: Rows, stream: IO[bytes], separator: str) -> None:
    names, changed = column_names(rows), 0
    writer = csv.writer(codecs.getwriter("utf-8")(stream), delimiter=separator)
    for row in (dict(zip(names, names, strict=True)), *rows):
        texts = [as_text(row.get(name)) for name in names]
        cells = [text if _is_harmless(text) else formulas.guarded(text) for text in texts]
        changed += sum(cell != text for cell, text in zip(cells, texts, strict=True))
        writer.writerow(cells)
    if changed:
        console.note(
            f"An apostrophe was put before {counted(changed, 'cell')} that a spreadsheet would run as a formula. "
            "xlsx, JSON Lines and Parquet need none."
        )


def _is_harmless(text: str) -> bool:
    """Labels such as -1 and SNLI's dash, and signed numbers, stay as they are."""
    return text == NO_CONSENSUS_MARK or bool(NUMBER.fullmatch(text.strip().lower()))
