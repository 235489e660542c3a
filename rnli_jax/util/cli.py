"""What `rnli` and the launchers share: the flags that name an experiment, and how a command ends."""

import argparse
import signal
from collections.abc import Callable, Collection, Iterable, Sequence
from typing import Any, NoReturn

from rnli_jax.util import console
from rnli_jax.util.errors import UserError, suggest

OVERRIDE = "--config."


def _given_twice(flag: str, first: object, second: object) -> UserError:
    return UserError(f"{flag} is given twice, as {first!r} and as {second!r}. It takes one value.")


class _StoreOnce(argparse.Action):
    """In place of argparse's own action, which keeps the last of several values and drops the others."""

    _stored_in: argparse.Namespace | None = None

    def __call__(self, parser: Any, namespace: argparse.Namespace, value: Any, flag: str | None = None) -> None:
        if self._stored_in is namespace and (first := getattr(namespace, self.dest)) != value:
            raise _given_twice(flag or self.dest, first, value)
        self._stored_in = namespace
        setattr(namespace, self.dest, value)


class _AppendNew(argparse.Action):
    """Gathers the distinct values."""

    def __call__(self, parser: Any, namespace: argparse.Namespace, value: Any, flag: str | None = None) -> None:
        setattr(namespace, self.dest, list(dict.fromkeys([*getattr(namespace, self.dest), value])))


class Parser(argparse.ArgumentParser):
    def __init__(self, **options: Any) -> None:
        super().__init__(**options)
        for action in (None, "store"):
            self.register("action", action, _StoreOnce)

    def error(self, message: str) -> NoReturn:
        raise UserError(f"{message}. See {self.prog} --help.")


def add_experiment_flags(parser: argparse.ArgumentParser) -> None:
    """`--config` and `--sweep`. The overrides are not argparse's to read: see `split_overrides`."""
    parser.epilog = "Set any config key with --config.KEY=VALUE, as in --config.method.alpha=0.4."
    parser.add_argument(
        "--config",
        required=True,
        metavar="FILE[:PRESET]",
        help="a path, or a shipped config such as method1; the presets are demo (default), small and paper",
    )
    parser.add_argument("--sweep", action=_AppendNew, default=[], metavar="KEY=V1,V2", help="repeat it to sweep a grid")
    add_plugin_flag(parser)


def add_plugin_flag(parser: argparse.ArgumentParser) -> None:
    summary = "Python code that registers your own method, model or bias model; repeatable"
    parser.add_argument("--plugin", action=_AppendNew, default=[], metavar="FILE_OR_MODULE", help=summary)


def split_overrides(words: Sequence[str]) -> tuple[dict[str, str], list[str]]:
    """Separates `--config.KEY=VALUE` and `--config.KEY VALUE` from the other words."""
    overrides: dict[str, str] = {}
    rest, remaining = [], iter(words)
    for word in remaining:
        if not word.startswith(OVERRIDE):
            rest.append(word)
            continue
        key, equals, value = word.removeprefix(OVERRIDE).partition("=")
        if not equals and (value := next(remaining, "--")).startswith("--"):
            raise UserError(f"{word} needs a value, as in {word}=VALUE.")
        if overrides.setdefault(key, value) != value:
            raise _given_twice(f"{OVERRIDE}{key}", overrides[key], value)
    return overrides, rest


def parse_with_verbs(
    parser: argparse.ArgumentParser, words: Sequence[str], verbs: Collection[str], with_overrides: Sequence[str]
) -> argparse.Namespace:
    """Parses `VERB FLAGS...`. The verbs in `with_overrides` take `--config.KEY=VALUE`, and the first is the default."""
    words = list(words) or ["--help"]
    if words[0].startswith("-") and words[0] not in ("-h", "--help"):
        words.insert(0, with_overrides[0])
    elif not words[0].startswith("-") and words[0] not in verbs:
        raise UserError(f"There is no verb called {words[0]}. {suggest(words[0], verbs)}")
    overrides, words = split_overrides(words) if words[0] in with_overrides else ({}, words)
    return parser.parse_args(words, argparse.Namespace(overrides=overrides))


def exit_status(command: Callable[[], int | None]) -> int:
    """Runs a command. A user's mistake or a full disk ends it with a message and status 2, not with a traceback."""
    try:
        with console.guarded_output():
            status = command()
    except UserError as error:
        console.note(f"error: {error}")
        return 2
    except KeyboardInterrupt:
        return 128 + signal.SIGINT
    except BrokenPipeError:  # as in `rnli predict ... | head`
        return 0
    return status or 0


def refuse_repeats(flag: str, options: Iterable[str]) -> None:
    """Refuses `NAME=VALUE` options that give one name two values."""
    given: dict[str, str] = {}
    for option in options:
        if (first := given.setdefault(option.partition("=")[0], option)) != option:
            raise UserError(f"{flag} gives both {first} and {option}. Give it once.")
