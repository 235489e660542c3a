"""`rnli predict`."""

import argparse
import json

from rnli_jax.cli.common import open_run
from rnli_jax.evaluation.predictor import Predictor, load_rows
from rnli_jax.evaluation.selection import choose_member
from rnli_jax.reporting import terminal


def run(arguments: argparse.Namespace) -> None:
    stored = open_run(arguments)
    dataset = None if arguments.data is None else load_rows(arguments.data)
    predictor = Predictor(stored, choose_member(stored, arguments.member, arguments.select_on, arguments.select_by))
    if dataset is None:
        predictions = predictor.predict([arguments.premise], [arguments.hypothesis])
    else:
        predictions = predictor.predict_data(dataset)
    for prediction in predictions:
        print(json.dumps(prediction) if arguments.json else terminal.prediction_text(prediction))
