"""Markup and formulas in a sentence, a category, a file name or a title stay text in every output."""

import html.parser
import re
import shutil
import xml.etree.ElementTree as ET
from pathlib import Path
from urllib.parse import quote

import pytest
from markdown_it import MarkdownIt

from rnli_jax.reporting.document import BarChart, Point, Series, Table, XYChart
from rnli_jax.reporting.formats import figures, latex, markdown, spreadsheet
from rnli_jax.reporting.report import write_report
from tests.reporting.browser import opened
from tests.reporting.made_up import (
    answering,
    baselines,
    dataset,
    log_curves,
    make_run,
    method_grid,
    read_table,
    snli_inputs,
)

MARKUP = '"><img src=x onerror=alert(1)></td><script>alert(2)</script>'
MIXED = r"**a** _b_ [c](d) `e` | &amp; ~~f~~ $\frac{g$ \input{h} 100% #^^5c {{7*7}} https://example.invalid"
CONTROLS = "\x1b[2J\r\n\x00\u202e\ud800"
SPELLED_OUT = r"\x1b[2J\r\n\x00\u202e\ud800"
NAME = f"=1+1 <b>$^$\\bad{{{CONTROLS}.csv"
TITLE = "@<b>_$x^$ & 5% [a](b) | *c*"
SENTENCES = [MARKUP, MIXED, CONTROLS, "=SUM(A1)", " +1", "-2", "@cmd", "[x]"]


class Parsed(html.parser.HTMLParser):
    def __init__(self, source):
        super().__init__()
        self.tags, self.attributes, self.texts = set(), set(), []
        self.feed(source)

    def handle_starttag(self, tag, attrs):
        self.tags.add(tag)
        self.attributes.update(name for name, _ in attrs)

    def handle_data(self, data):
        self.texts.append(data)


@pytest.fixture(scope="module")
def reported(tmp_path_factory):
    size = len(SENTENCES)
    test = dataset(NAME, size, premises=SENTENCES, hypotheses=SENTENCES, categories={MARKUP: SENTENCES})
    folder = make_run(
        tmp_path_factory.mktemp("hostile"),
        [*baselines(3), *method_grid("method1", seeds=(0, 1, 2))],
        snli_inputs([dataset("sick:dev")], [test, dataset("sick:test"), dataset(f"a.csv:name={quote(TITLE)}")]),
        lambda settings, data: answering(data, 0 if data is test else 50 + 40 * settings["method.alpha"]),
        config={"report.study": "transfer"},
        machine=MARKUP,
        absent=[MIXED],
    )
    log_curves(folder, range(15))
    return folder, write_report(folder)


def test_the_page(reported):
    page = Parsed((reported[0].path / "report.html").read_text(encoding="utf-8"))
    assert not {"script", "b"} & page.tags
    assert "onerror" not in page.attributes
    assert {MARKUP, MIXED, SPELLED_OUT, NAME.replace(CONTROLS, SPELLED_OUT), TITLE} <= set(page.texts)


def test_the_terminal_and_every_text_file_have_no_control_codes(reported):
    folder, text = reported
    assert SPELLED_OUT in text
    assert text.isascii()
    files = [path for path in (folder.path / "report").iterdir() if path.suffix != ".pdf"]
    for content in (text, *(path.read_bytes().decode() for path in files)):
        assert content.replace("\n", "").replace("\t", "").isprintable()
    assert all(re.fullmatch(r"[a-z0-9_-]+\.[a-z]+", path.name) for path in files)


def svg_texts(content):
    return [element.text for element in ET.fromstring(content).iter("{http://www.w3.org/2000/svg}text")]


def test_figures(reported):
    for name in ("alpha-beta", "transfer-margins"):
        assert "<b>$^$\\bad{" in "".join(svg_texts((reported[0].path / "report" / f"{name}.svg").read_bytes()))
    label = "_$x^$ <i>&\u4e2d"
    series = [Series(label, [Point(1, 50, (40, 60)), Point(2, 60, (50, 70))])]
    for chart in (
        XYChart("a", label, label, label, series, log_x=True),
        BarChart("a", label, ["", "", label], label, series),
    ):
        assert svg_texts(figures.figure_files(chart, label)["svg"]).count(label) == 5


def test_csv(reported):
    (path,) = (reported[0].path / "report").glob("errors-1-1*.csv")
    premises = [row["Premise"] for row in read_table(reported[0], path.stem)]
    assert premises == [MARKUP, MIXED, SPELLED_OUT, "'=SUM(A1)", "' +1", "'-2", "'@cmd", "[x]"]
    assert read_table(reported[0], "transfer")[0]["Target"].startswith("'=1+1")
    assert spreadsheet.csv_text(Table("a", "", ["=A1"], [])) == "'=A1\n"


def test_a_title(reported):
    files = reported[0].path / "report"
    assert f"'{TITLE}" in [row["Set"] for row in read_table(reported[0], "sets")]
    assert TITLE in " ".join(svg_texts((files / "transfer-margins.svg").read_bytes()))
    assert TITLE in Parsed(MarkdownIt("commonmark").enable("table").render((files / "sets.md").read_text())).texts
    escaped = r"@\textless{}b\textgreater{}\_\$x\textasciicircum{}\$ \& 5\% {[}a{]}(b) \textbar{} {*}c{*} &"
    assert escaped in (files / "sets.tex").read_text()


def test_markdown():
    notes = ["# one", "- two", "3. three", "> four", "    five", "---"]
    table = Table("a", MIXED, [MARKUP, "b"], [[MIXED, CONTROLS]], notes)
    page = Parsed(
        MarkdownIt("commonmark").enable(["table", "strikethrough"]).render(markdown.markdown_text(table, MIXED))
    )
    assert page.tags == {"h3", "table", "thead", "tbody", "tr", "th", "td", "p"}
    shown = [text for text in page.texts if text.strip()]
    assert shown == [MIXED, MARKUP, "b", MIXED, SPELLED_OUT, *map(str.strip, notes), MIXED]


def test_latex():
    hostile = r"[1]\input{x} $a_b^c$ & 5% #1 ~ <|> -- `"
    text = latex.latex_text(Table("a", hostile, [hostile], [[hostile]], [hostile]), hostile)
    escaped = (
        r"{[}1{]}\textbackslash{}input\{x\} \$a\_b\textasciicircum{}c\$ \& 5\% \#1 \textasciitilde{} "
        r"\textless{}\textbar{}\textgreater{} -{}- \textasciigrave{}"
    )
    assert text.count(escaped) == 5


@pytest.mark.slow
def test_in_a_browser_wide_and_narrow(reported, tmp_path):
    # Away from its folder, to show that it needs no other file.
    with opened(Path(shutil.copy(reported[0].path / "report.html", tmp_path))) as page:
        assert not page.locator("#config table").is_visible()
        while (folded := page.locator("details:not([open]) > summary")).count():
            folded.first.click()
        assert page.locator("#config table").is_visible()

        assert page.locator("#transfer .gain span").all_inner_texts() == ["+40.00"] * 2
        assert page.get_by_text(MARKUP, exact=True).first.is_visible()
        assert page.evaluate("[...document.images].map(image => image.naturalWidth > 0)") == [True] * 3

        for width, table_scrolls in ((1280, False), (360, True)):
            page.set_viewport_size({"width": width, "height": 800})
            assert page.evaluate("document.documentElement.scrollWidth") <= width
            assert (
                page.locator("#published .scroll").evaluate("box => box.scrollWidth > box.clientWidth") == table_scrolls
            )
