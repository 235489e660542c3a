"""`rnli status`. It reads only small JSON files, so it starts without JAX."""

import argparse
import json
from collections.abc import Mapping
from typing import Any

from rnli_jax.config.sweeps import telling_keys
from rnli_jax.runs.status import status
from rnli_jax.util.tables import table
from rnli_jax.util.wording import counted, duration, value_text


def run(arguments: argparse.Namespace) -> None:
    found = status(arguments.workdir)
    print(json.dumps(found) if arguments.json else f"{_table(found)}\n\n{_total(found)}")


def _table(found: Mapping[str, Any]) -> str:
    names = [{key: value_text(value) for key, value in row["member"].items()} for row in found["members"]]
    # Strengths come late, so that they are left out where they follow from the other keys.
    keys = telling_keys(
        names, sorted(names[0], key=lambda key: (key == "seed", key in ("method.alpha", "method.beta")))
    )
    lines = [
        [
            str(row["index"]),
            *(name[key] for key in keys),
            row["state"],
            f"{row['step']:,}/{row['planned_steps']:,}",
            "" if row["best_dev"] is None else f"{row['best_dev']:.2f}",
            "" if row["seconds_left"] is None else duration(row["seconds_left"]),
        ]
        for row, name in zip(found["members"], names, strict=True)
    ]
    return table(["member", *keys, "state", "step", "best dev", "time left"], lines)


def _total(found: Mapping[str, Any]) -> str:
    counts = ", ".join(f"{count:,} {state}" for state, count in found["counts"].items() if count)
    if found["complete"]:
        outlook = "The run is complete."
    elif not found["jobs"]:
        outlook = "No job is running. Its training command resumes it."
    elif found["seconds_left"] is None:
        outlook = f"{counted(found['jobs'], 'job')} at work."
    else:
        others = found["counts"]["waiting"] or found["counts"]["interrupted"]
        outlook = f"About {duration(found['seconds_left'])} left{' for those running' * bool(others)}."
    return f"{counted(len(found['members']), 'member')}: {counts}. {outlook}"
