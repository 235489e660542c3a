import gzip
import json

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from nltk.tokenize import NLTKWordTokenizer

from rnli_jax.data.tokenizer import tokenize

nltk_tokenize = NLTKWordTokenizer().tokenize


@pytest.mark.parametrize(
    ("text", "tokens"),
    [
        ("", ""),
        (" \t\n", ""),
        ("A man sleeps.", "A man sleeps ."),
        ("Dr. No left the U.S. today.  ", "Dr. No left the U.S. today ."),
        ("She can't, won't and cannot go!", "She ca n't , wo n't and can not go !"),
        ("I'm sure they'd say IT'S the dogs' bowl", "I 'm sure they 'd say IT 'S the dogs ' bowl"),
        ('He said "stop."', "He said `` stop . ''"),
        ('A ("quoted") word', "A ( `` quoted '' ) word"),
        ("Pay $1,000.50 at 3:30, or 5%: now", "Pay $ 1,000.50 at 3:30 , or 5 % : now"),
        ("A well-known b/w o'clock--or not...", "A well-known b/w o'clock -- or not ..."),
        ("The man 's hat is n't here .", "The man 's hat is n't here ."),
        ("“Café”—naïve", "“ Café ” — naïve"),
    ],
)
def test_follows_the_treebank_conventions(text, tokens):
    assert tokenize(text) == tokens.split() == nltk_tokenize(text)


def test_a_typographic_apostrophe_gives_the_tokens_that_vector_files_have():
    assert tokenize("It\u2019s Jo\u2019s, isn\u2019t it") == tokenize("It's Jo's, isn't it")


@settings(derandomize=True, deadline=None, max_examples=300)
@given(st.text() | st.text("ant's .,:\"`-()1\u2019\n"))
def test_every_character_but_whitespace_survives_in_order(text):
    def without_quotes(string):
        return [character for character in string if character not in "\"'`\u2019"]

    tokens = tokenize(text)
    assert all(token.split() == [token] for token in tokens)
    assert without_quotes("".join(tokens)) == without_quotes("".join(text.split()))


@pytest.mark.parametrize("unit", [".", "'", '"', "a", "a'", ".)", "n't", ",1", ". "])
def test_long_runs_that_would_stall_a_backtracking_pattern_are_tokenized(unit):
    assert tokenize(unit * 50_000 + " end")[-1] == "end"


def test_agrees_with_nltk_on_snli_dev(reference_dir):
    with gzip.open(reference_dir / "data/snli/snli_1.0_dev.jsonl.gz") as lines:
        sentences = {row[key] for row in map(json.loads, lines) for key in ("sentence1", "sentence2")}
    agreed = sum(tokenize(sentence) == nltk_tokenize(sentence) for sentence in sentences)
    assert agreed >= 0.999 * len(sentences)
