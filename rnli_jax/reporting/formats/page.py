"""A report as one HTML page, which needs no script and no other file."""

import base64
import re
from collections.abc import Mapping

import jinja2

from rnli_jax.reporting.document import Code, HeatMaps, Report, Table
from rnli_jax.util.wording import printable

# The page says when a table has more, and its files hold them all.
MOST_ROWS = 200


def _plain(value: object) -> object:
    """Applied to all that the template prints. Its own macros give subclasses of `str`, which are left alone."""
    return printable(value) if type(value) is str else value


def page_text(report: Report, files: Mapping[str, bytes], folder: str | None) -> str:
    """`files` are those of the tables and figures, by name. The page links to them in `folder`, if it is given."""
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader(__package__, "."),
        autoescape=True,
        finalize=_plain,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        keep_trailing_newline=True,
    )
    environment.tests["code"] = lambda element: isinstance(element, Code)
    environment.tests["table"] = lambda element: isinstance(element, Table)
    environment.tests["heat_maps"] = lambda element: isinstance(element, HeatMaps)
    # A browser does not break a name such as mnli:dev_matched unless it is told where.
    environment.filters["parts"] = lambda name: re.split("(?<=[:_/#])", name)
    # As an image, a chart shares no ids or styles with the page.
    environment.filters["embedded"] = lambda name: f"data:image/svg+xml;base64,{base64.b64encode(files[name]).decode()}"
    return environment.get_template("page.html").render(report=report, folder=folder, most_rows=MOST_ROWS)
