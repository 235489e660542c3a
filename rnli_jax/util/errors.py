"""The errors that reach a user as a message rather than as a traceback."""

import difflib
from collections.abc import Iterable


class UserError(ValueError):
    """A fault in what the user gave us. The command line prints it and exits with status 2."""


class AbsentData(UserError):  # noqa: N818
    """A named corpus is not on this machine, and cannot be downloaded."""


def missing_extra(need: str, extra: str) -> UserError:
    return UserError(
        f"{need}. In a clone, run: pip install '.[{extra}]'. For a wheel, put its path in place of the dot."
    )


def suggest(word: str, choices: Iterable[str]) -> str:
    """A sentence naming the choice nearest to a mistyped word, or all of them if none is near."""
    choices = list(choices)
    if nearest := difflib.get_close_matches(word, choices, n=1):
        return f"Did you mean {nearest[0]}?"
    return f"Choose from: {', '.join(choices)}."
