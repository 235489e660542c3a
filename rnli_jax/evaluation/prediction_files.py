"""`--predictions [NAME=]FILE[,FILE...]`: the seeds of one system, joined to a data set."""

import functools
import re

import numpy as np

from rnli_jax.data.joining import Listings, join, joins_on_id
from rnli_jax.data.labels import TWO_WAY, check_labels, label_space, scoring_space
from rnli_jax.data.outputs import read_outputs
from rnli_jax.data.spec import FilePart, file_parts, names_a_file
from rnli_jax.evaluation.systems import Answers, Benchmark, System, folded, in_order, usual_classes
from rnli_jax.storage import absolute_path
from rnli_jax.util import console
from rnli_jax.util.errors import UserError
from rnli_jax.util.wording import counted


def parse_system(text: str) -> tuple[System, list[FilePart]]:
    """A path may have `=` or `,` in it, as `lr=0.1/hans.csv` does."""
    named = re.fullmatch(r"([^=:]+)=(.*)", text, re.DOTALL)
    if any(names_a_file(text[: end.start()]) for end in re.finditer(r",|\Z", text)):
        named = None
    parts = file_parts(named[2] if named else text)
    places = [(absolute_path(part.path), part.suffix) for part in parts]
    if twice := [part.path for part, place in zip(parts, places, strict=True) if places.count(place) > 1]:
        raise UserError(f"--predictions lists {twice[0]} twice, which would pass for two seeds that agree.")
    return System(named[1].strip()) if named else System(parts[0].spec, is_path=True), parts


def read_answers(system: System, parts: list[FilePart], test: Benchmark, listings: Listings) -> Answers:
    seeds, kinds, note = [], {}, functools.cache(console.note)
    for part in parts:
        outputs = read_outputs(part, label_space(test.pairs))
        classes = usual_classes(part.path, outputs.classes)
        check_labels(classes, test.pairs, f"Give {part.path} a score for each of them")
        seeds.append(in_order(outputs.scores[join(outputs, test.pairs, listings)], outputs.classes, classes))
        kinds[classes] = part.path
        note(f"{system.name}: joined to {test.name} by {'id' if joins_on_id(outputs, test.pairs) else 'order'}")
        if lost := int(np.isnan(seeds[-1]).any(axis=1).sum()):
            console.warn(f"{part.path} has {counted(lost, 'row')} whose scores are not finite. They count as wrong.")
    if len(kinds) > 1:
        if {scoring_space(each, test.pairs) for each in kinds} != {TWO_WAY}:
            described = " but ".join(f"{path} has the classes {'/'.join(each)}" for each, path in kinds.items())
            raise UserError(f"The seeds of one system must have the same classes: {described}.")
        seeds, classes = list(map(folded, seeds)), TWO_WAY
    answers = Answers(system, test, np.stack(seeds), classes)
    if answers.correct.all():
        console.warn(f"Every answer of {system.name} on {test.name} is right. Check that they are not the gold labels.")
    return answers
