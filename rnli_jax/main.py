"""The command line, `rnli` or `python -m rnli_jax.main`. It parses and dispatches, and imports no JAX to do so."""

import argparse
import functools
import importlib
import sys
from collections.abc import Sequence

from rnli_jax.util import cli
from rnli_jax.util.errors import UserError

_VERBS = {
    "train": "train a config or a sweep, or resume it (the default verb)",
    "status": "show how far each member of a run has come, and the time left",
    "evaluate": "score a run, a fine-tuned checkpoint or any system's predictions on labelled data",
    "predict": "label one pair, or each pair of a data set",
    "export": "write one member as a small run folder, or as a checkpoint for transformers",
    "report": "write a run's report from its stored results, or compare several runs",
    "data": "list the corpora, or show what a data set holds",
    "audit": "find a data set's shortcuts: whether its hypotheses or word overlap give its labels away",
    "probe": "find out whether a run's hypothesis encoders still hold that bias",
    "plan": "compile a sweep for GPUs, a TPU slice or this machine, and say whether it fits",
}


def _tagged(kind: str, text: str) -> tuple[str, str]:
    return kind, text


def _parser() -> argparse.ArgumentParser:
    parser = cli.Parser(
        prog="rnli",
        description="Find the shortcuts that NLI models take, and train them away.",
        epilog="For a first run, offline and in about a minute: rnli --config method1",
    )
    choices = parser.add_subparsers(dest="verb", required=True)
    verbs = {
        verb: choices.add_parser(verb, help=summary, description=summary, allow_abbrev=False)
        for verb, summary in _VERBS.items()
    }
    train, status, evaluate, predict, export, report, data, audit, probe, plan = verbs.values()

    for verb in (train, plan):
        cli.add_experiment_flags(verb)
    for verb in (status, evaluate, predict, export, report, data, audit, probe):
        cli.add_plugin_flag(verb)  # those that run no model ignore it, so that one set of flags serves every verb
    train.add_argument("--workdir", metavar="DIR", help="the run folder (default: runs/CONFIG-PRESET)")
    train.add_argument("--shard", metavar="I/N", help="train only share I of N, counting from 0, as one of N jobs")
    train.add_argument(
        "--distributed",
        action="store_true",
        help="join the other processes of a TPU pod, a Slurm or MPI job, or the RNLI_COORDINATOR variable",
    )

    status.add_argument("--workdir", required=True, metavar="DIR", help="the run folder")

    plan.add_argument(
        "--topology", metavar="NAME", help="GPUs, as h100 or a100:8, or a TPU slice, as v5e:4x4 (default: this machine)"
    )
    plan.add_argument("--shards", type=int, default=1, metavar="N", help="plan N jobs, each on one such machine")

    spec = "NAME[:SPLIT], tfds:NAME[:SPLIT] or a path"
    checkpoint = "a fine-tuned checkpoint on the Hugging Face Hub, or its folder"
    for kind, form, summary in (
        ("model", "NAME_OR_FOLDER", checkpoint),
        (
            "predictions",
            "[NAME=]FILE[,FILE...]",
            "a system's predicted labels or class scores, with a file for each seed",
        ),
    ):
        evaluate.add_argument(
            f"--{kind}",
            action="append",
            dest="systems",  # one list, so that the first given is the baseline
            type=functools.partial(_tagged, kind),
            metavar=form,
            help=f"{summary}; repeatable, and the first is the baseline",
        )
    evaluate.add_argument(
        "--data",
        action="append",
        metavar="SPEC",
        help=f"{spec}, or a run folder for its test sets; repeatable (default for --model: all test sets at hand)",
    )
    evaluate.add_argument("--sample", type=int, default=0, metavar="N", help="score only N pairs of each set")
    evaluate.add_argument(
        "--workdir",
        metavar="DIR",
        help="the run folder; with --model or --predictions, where to keep scores and report",
    )
    source = predict.add_mutually_exclusive_group(required=True)
    source.add_argument("--workdir", metavar="DIR", help="the run folder")
    source.add_argument("--model", metavar="NAME_OR_FOLDER", help=checkpoint)
    predict.add_argument("--premise", metavar="TEXT")
    predict.add_argument("--hypothesis", metavar="TEXT")
    predict.add_argument("--data", metavar="SPEC", help=f"{spec}, instead of one pair")
    predict.add_argument(
        "--to", metavar="FILE", help="write the data's rows with the predictions: .csv, .tsv, .jsonl, .parquet or .xlsx"
    )
    export.add_argument("--to", required=True, metavar="DIR", help="a new or empty folder")
    export.add_argument("--format", choices=("run", "transformers"), default="run", help="what reads it (default: run)")
    audit.add_argument("--train", required=True, metavar="SPEC", help=f"{spec}, to learn the cues from")
    audit.add_argument("--test", metavar="SPEC", help="to try them on (default: the corpus's own, or a held-out part)")
    audit.add_argument("--dev", metavar="SPEC", help="a second set to take a hard subset of (default: likewise)")
    audit.add_argument("--workdir", metavar="DIR", help="where to write a report page, JSON and the hard subsets")
    probe.add_argument("--train", metavar="SPEC", help="where to fit the fresh classifiers (default: data.train)")
    probe.add_argument("--data", metavar="SPEC", help="where to score them (default: data.dev)")
    probe.add_argument("--pairs", type=int, default=50_000, metavar="N", help="fit on at most N (default: %(default)s)")
    report.add_argument(
        "--workdir",
        required=True,
        action="append",
        metavar="DIR",
        help="a run folder, or one that evaluate wrote; repeatable, and the first has the baseline",
    )
    report.add_argument("--to", metavar="DIR", help="where to write it (default: a single run's own folder)")
    for verb in (export, probe):
        verb.add_argument("--workdir", required=True, metavar="DIR", help="the run folder")
    for verb in (evaluate, predict, export, probe):
        verb.add_argument("--member", help="a sweep's member, by index or as KEY=VALUE,KEY=VALUE")
        verb.add_argument(
            "--vectors", metavar="PATH", help="where the run's vector file is now, or none to go on without it"
        )
    for verb in (predict, export, probe):
        verb.add_argument("--select-on", metavar="SPEC", help="use the best member there, not on data.select")
    for verb in (predict, export, probe, report):
        verb.add_argument("--select-by", choices=("accuracy", "macro_f1"), help="the measure that picks a member")

    data.add_argument("spec", nargs="?", metavar="SPEC", help=f"{spec}; without one, the corpora are listed")
    data_output = data.add_mutually_exclusive_group()
    for verb_or_group in (train, status, evaluate, predict, audit, probe, plan, data_output):
        verb_or_group.add_argument("--json", action="store_true", help="print JSON")
    data_output.add_argument("--rows", action="store_true", help="print each pair as a line of JSON")
    data_output.add_argument("--to-tfds", metavar="DIR", help="write it as a dataset in this TFDS data folder")
    return parser


def parse(words: Sequence[str]) -> argparse.Namespace:
    arguments = cli.parse_with_verbs(_parser(), words, _VERBS, ("train", "plan"))
    if arguments.verb == "predict":
        given = [text is not None for text in (arguments.premise, arguments.hypothesis, arguments.data)]
        if given not in ([True, True, False], [False, False, True]):
            raise UserError("predict takes either both --premise and --hypothesis, or --data.")
        if arguments.to is not None and arguments.data is None:
            raise UserError("--to writes the rows of --data. For one pair, leave it out.")
        picks = (arguments.member, arguments.vectors, arguments.select_on, arguments.select_by)
        if arguments.model is not None and any(each is not None for each in picks):
            raise UserError("--member, --vectors, --select-on and --select-by are for a run folder, not for --model.")
    return arguments


def _dispatch(arguments: argparse.Namespace) -> None:
    """Imports only what the verb needs: `data`, `status`, `report` and `audit` start without JAX."""
    from rnli_jax.config import components, plugins
    from rnli_jax.data import cache

    cache.tidy()
    try:
        importlib.import_module(f"rnli_jax.cli.{arguments.verb}").run(arguments)
    except Exception as error:
        if fault := plugins.located(error, components.plugin_files()):
            raise fault from error
        raise


def main(words: Sequence[str] | None = None) -> int:
    """Runs one command, and returns its exit status."""
    return cli.exit_status(lambda: _dispatch(parse(sys.argv[1:] if words is None else words)))


if __name__ == "__main__":
    sys.exit(main())
