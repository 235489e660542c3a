"""`rnli probe`."""

import argparse
import json

from rnli_jax.cli.common import open_run
from rnli_jax.evaluation.selection import choose_member, default_member
from rnli_jax.probe import probing
from rnli_jax.probe.text import probe_text


def run(arguments: argparse.Namespace) -> None:
    stored = open_run(arguments)
    choice = arguments.member, arguments.select_on, arguments.select_by
    members = sorted(stored.progress) if choice == (None, None, None) else [choose_member(stored, *choice)]
    picked = members[0] if arguments.select_on or arguments.select_by else default_member(stored)
    found = probing.probe(stored, members, arguments.train, arguments.data, arguments.pairs, picked)
    print(json.dumps(found) if arguments.json else probe_text(found["rows"]))
