"""A spreadsheet runs text that starts like a formula. In CSV, which has no types, an apostrophe prevents that."""

_FORMULA_STARTS = ("=", "+", "-", "@", "\uff1d", "\uff0b", "\uff0d", "\uff20")


def is_like_a_formula(text: str) -> bool:
    return text.lstrip().startswith(_FORMULA_STARTS)


def guarded(text: str) -> str:
    """The text for a CSV cell.

    Example:
        >>> print(guarded("=1+1"), unguarded(guarded("=1+1")), unguarded("'tis"))
        '=1+1 =1+1 'tis
    """
    return f"'{text}" if is_like_a_formula(text) else text


def unguarded(text: str) -> str:
    return text[1:] if text.startswith("'") and is_like_a_formula(text[1:]) else text
