"""`rnli predict`."""

import argparse
import json
import shlex
from collections.abc import Sequence

from rnli_jax.cli.common import open_run, prepare_process
from rnli_jax.data.own_rows import read_own_rows, source_locations
from rnli_jax.data.writers.destination import Destination
from rnli_jax.evaluation.predicted_rows import reading_options, with_predictions
from rnli_jax.evaluation.predictor import Labeller, Prediction, Predictor, load_rows
from rnli_jax.evaluation.selection import choose_member
from rnli_jax.evaluation.stored import StoredRun
from rnli_jax.reporting import terminal
from rnli_jax.util import console
from rnli_jax.util.wording import counted, printable


def run(arguments: argparse.Namespace) -> None:
    destination = None if arguments.to is None else Destination(arguments.to, source_locations(arguments.data))
    stored = open_run(arguments) if arguments.model is None else None
    if destination:
        predictions = _predict_to(destination, stored, arguments)
    elif arguments.data is not None:
        dataset = load_rows(arguments.data)
        predictions = _labeller(stored, arguments).predict_data(dataset)
    else:
        predictions = _labeller(stored, arguments).predict([arguments.premise], [arguments.hypothesis])
    for prediction in predictions if arguments.json or not destination else ():
        print(json.dumps(prediction) if arguments.json else terminal.prediction_text(prediction))


def _labeller(stored: StoredRun | None, arguments: argparse.Namespace) -> Labeller:
    if stored:
        return Predictor(stored, choose_member(stored, arguments.member, arguments.select_on, arguments.select_by))
    prepare_process(arguments)
    from rnli_jax.evaluation.pretrained import PretrainedClassifier

    model = PretrainedClassifier.open(arguments.model)
    return Labeller(model.name, model.classes, model.logits)


def _predict_to(
    destination: Destination, stored: StoredRun | None, arguments: argparse.Namespace
) -> Sequence[Prediction]:
    own = read_own_rows(arguments.data)
    destination.check_fits(own.rows)
    labeller = _labeller(stored, arguments)
    predictions = labeller.predict_data(own.dataset)
    rows, column = with_predictions(own, predictions, labeller.labels)
    destination.write(rows, own.schema)

    scored = arguments.to + reading_options(own, column, arguments.data)
    command = shlex.join(["rnli", "evaluate", "--predictions", scored, "--data", arguments.data])
    console.note(printable(f"Wrote {counted(len(rows), 'row')} to {arguments.to}, with each label in {column!r}."))
    console.note(printable(f"If the data has gold labels, score them with: {command}"))
    return predictions
