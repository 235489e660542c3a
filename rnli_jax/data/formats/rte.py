"""The XML of the RTE challenges: `<pair id="1" entailment="YES"><t>...</t><h>...</h></pair>`."""

from collections.abc import Iterator
from xml.etree.ElementTree import Element

from defusedxml import DefusedXmlException, ElementTree

from rnli_jax.data.files import TextFile
from rnli_jax.data.formats.objects import read_objects
from rnli_jax.data.label_names import label_key
from rnli_jax.data.records import RawPair, ReadRequest
from rnli_jax.util.errors import UserError

_TWO_WAY = {"yes": "entailment", "true": "entailment", "no": "not_entailment", "false": "not_entailment"}
_THREE_WAY = {"yes": "entailment", "unknown": "neutral", "no": "contradiction"}


def read_rte(file: TextFile, text: str, request: ReadRequest) -> Iterator[RawPair]:
    try:
        pairs = ElementTree.fromstring(text.lstrip()).iterfind(".//{*}pair")
    except (ElementTree.ParseError, DefusedXmlException) as error:
        raise UserError(f"{file} cannot be read as XML: {error}") from None
    rows = [pair.attrib | _texts(pair) for pair in pairs]
    if not rows:
        raise UserError(f"{file} is XML, but has no <pair> elements, as the RTE challenges' files do.")
    if not request.options.label:  # the first challenge calls it `value`
        rows = [{"entailment" if key == "value" else key: value for key, value in row.items()} for row in rows]
    records = list(read_objects(file, ((f"pair {number}", row) for number, row in enumerate(rows, 1)), request))
    keys = [label_key(str(record.label)) for record in records]
    usual = _THREE_WAY if {"unknown", "neutral"} & set(keys) else _TWO_WAY
    meanings = {key: name for key, name in usual.items() if key not in dict(request.options.labels)}
    return (each._replace(label=meanings.get(key, each.label)) for each, key in zip(records, keys, strict=True))


def _texts(pair: Element) -> dict[str, str]:
    """The text of each child element, by tag. Elements with the same tag are joined."""
    texts: dict[str, str] = {}
    for child in pair:
        tag = child.tag.rpartition("}")[2]
        texts[tag] = f"{texts.get(tag, '')} {''.join(child.itertext()).strip()}".strip()
    return texts
