"""A Penn Treebank style tokenizer, the convention that GloVe's vocabulary follows.

Only the full stop at the end of a text depends on its neighbours. Every other whitespace-separated
chunk is split on its own, so each distinct chunk is worked out once and then remembered.
"""

import functools
import re

# Part of the key of every cached corpus: raise it whenever some text would get other tokens.
VERSION = 1

_REMEMBERED_CHUNKS = 1 << 17
_PUNCTUATION = re.compile(
    r"""(
        \.\.+ | -- | ``? | ''
      | [,:](?!\d)                           # 1,000 and 3:30 stay whole
      | ["!?;*&%$\#@()\[\]{}<>]
      | [«»\u2012-\u2015\u2018\u2019“”„]     # typographic dashes and quotation marks
    )""",
    re.VERBOSE,
)
_TYPOGRAPHIC_APOSTROPHE = re.compile(r"(?<=\w)\u2019(?=\w)")
_OPENERS = ("(", "[", "{", "<")
_CLOSERS = ")]}>\"'»”\u2019"
_CLITICS = ("n't", "'s", "'m", "'d", "'ll", "'re", "'ve")
_FUSED_WORDS = frozenset({"cannot", "gimme", "gonna", "gotta", "lemme", "wanna"})


def tokenize(text: str) -> list[str]:
    """The tokens of one sentence, in their own case.

    >>> tokenize('She can\\'t see "Dr. No".')
    ['She', 'ca', "n't", 'see', '``', 'Dr.', 'No', "''", '.']
    """
    chunks = text.split()
    if not chunks:
        return []
    last = chunks.pop()
    tokens: list[str] = []
    for chunk in chunks:
        tokens += _split_chunk(chunk)
    tokens += _split_last_chunk(last)
    return tokens


@functools.lru_cache(_REMEMBERED_CHUNKS)
def _split_last_chunk(chunk: str) -> tuple[str, ...]:
    """Sets apart the closing full stop. Any earlier one is taken to end an abbreviation."""
    body = chunk.rstrip(_CLOSERS)
    if body.endswith(".") and not body.endswith(".."):
        return _split_chunk(body[:-1]) + _split_chunk(chunk[len(body) - 1 :])
    return _split_chunk(chunk)


@functools.lru_cache(_REMEMBERED_CHUNKS)
def _split_chunk(chunk: str) -> tuple[str, ...]:
    tokens: list[str] = []
    for piece in _PUNCTUATION.split(_TYPOGRAPHIC_APOSTROPHE.sub("'", chunk)):
        if piece in ('"', "''"):
            opens = not tokens or tokens[-1] in _OPENERS
            tokens.append("``" if opens else "''")
        else:
            tokens += filter(None, _split_word(piece))
    return tuple(tokens)


def _split_word(word: str) -> tuple[str, str, str, str]:
    """An opening quotation mark, a stem, a clitic and a closing mark, any of which may be empty."""
    opening = closing = ""
    if word.endswith("'"):
        word, closing = word[:-1], "'"
    if word.startswith("'") and word.lower() not in _CLITICS:
        opening, word = "'", word[1:]
    if word.lower() in _FUSED_WORDS:
        cut = 3  # each of them divides after its third letter
    else:
        cut = next((-len(clitic) for clitic in _CLITICS if word.lower().endswith(clitic)), len(word))
    return opening, word[:cut], word[cut:], closing
