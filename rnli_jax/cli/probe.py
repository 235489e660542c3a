"""`rnli probe`, and its results as a table."""

import argparse
import json
from collections.abc import Mapping, Sequence
from typing import Any

from rnli_jax.cli.common import open_run
from rnli_jax.config import components, sweeps
from rnli_jax.evaluation.selection import choose_member, default_member
from rnli_jax.evaluation.statistics import LEVEL
from rnli_jax.probe import probing
from rnli_jax.util.tables import paragraph, table
from rnli_jax.util.wording import listed, value_text

_FIGURES = ("majority", "adversary", "linear", "mlp", "untrained linear", "untrained mlp", "bias")
_LEGEND = """adversary: the adversary or bias model that the member was trained with.
linear, mlp: new probing classifiers on the frozen encoder.
untrained: the same probes on an encoder with random weights.
bias: the audit's verdict on the probe with the lower held-out loss, and whether it beats the untrained encoder's \
(tested over the setting's seeds, if there are several, and corrected for the number of settings).
*: the member that predict, export and load would use."""


def run(arguments: argparse.Namespace) -> None:
    stored = open_run(arguments)
    choice = arguments.member, arguments.select_on, arguments.select_by
    members = sorted(stored.progress) if choice == (None, None, None) else [choose_member(stored, *choice)]
    picked = members[0] if arguments.select_on or arguments.select_by else default_member(stored)
    found = probing.probe(stored, members, arguments.train, arguments.data, arguments.pairs, picked)
    print(json.dumps(found) if arguments.json else _results_text(found["rows"]))


def _verdict(row: Mapping[str, Any]) -> str:
    found, margin = row["probe"]["verdict"], row["over_untrained"]
    rank = "as" if margin["p"] >= LEVEL else "above" if margin["points"] > 0 else "below"
    beside = f"{rank} untrained" if margin["seeds"] > 1 else f"{margin['points']:+.2f} on untrained (one seed)"
    text = f"found, {beside}" if found == "biased" else found.replace("_", " ")
    return text + " (diverged)" * row["diverged"]


def _results_text(rows: Sequence[Mapping[str, Any]]) -> str:
    names = [{key: value_text(value) for key, value in row["member"].items()} for row in rows]
    keys = list(dict.fromkeys(["method.name", *sweeps.telling_keys(names, names[0])]))

    def line(row: Mapping[str, Any], name: Mapping[str, str]) -> list[str]:
        probes = (row[encoder][kind] for encoder in ("probe", "untrained") for kind in ("linear", "mlp"))
        figures = ("-" if value is None else f"{value:.2f}" for value in (row["majority"], row["adversary"], *probes))
        unread = components.unread_method_keys(row["member"], keys)
        return [
            f"{row['index']}{'*' * row['picked']}",
            *("-" if key in unread else name[key] for key in keys),
            *figures,
            _verdict(row),
        ]

    scored = listed(f"{row['data']} ({row['n']:,} pairs)" for row in rows)
    fitted = listed(f"{row['fitted_pairs']:,} pairs of {row['fitted_on']}" for row in rows)
    header = ["member", *(key.removeprefix("method.") for key in keys), *_FIGURES]
    title = paragraph(f"Accuracy from the hypothesis alone on {scored}, after fitting on {fitted}")
    legend = "\n".join(paragraph(each, later="  ") for each in _LEGEND.splitlines())
    return "\n\n".join([title, table(header, list(map(line, rows, names))), legend])
