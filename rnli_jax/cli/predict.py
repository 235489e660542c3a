"""`rnli predict`."""

import argparse
import json

from rnli_jax.cli.common import open_run, prepare_process
from rnli_jax.evaluation.predictor import Labeller, Predictor, load_rows
from rnli_jax.evaluation.selection import choose_member
from rnli_jax.reporting import terminal


def run(arguments: argparse.Namespace) -> None:
    stored = open_run(arguments) if arguments.model is None else None
    dataset = None if arguments.data is None else load_rows(arguments.data)
    if stored:
        member = choose_member(stored, arguments.member, arguments.select_on, arguments.select_by)
        labeller: Labeller = Predictor(stored, member)
    else:
        prepare_process(arguments)
        from rnli_jax.evaluation.pretrained import PretrainedClassifier

        model = PretrainedClassifier.open(arguments.model)
        labeller = Labeller(model.name, model.classes, model.logits)
    if dataset is None:
        predictions = labeller.predict([arguments.premise], [arguments.hypothesis])
    else:
        predictions = labeller.predict_data(dataset)
    for prediction in predictions:
        print(json.dumps(prediction) if arguments.json else terminal.prediction_text(prediction))
