"""The parts of WordNet that KIM uses, and the lemmas of a word as WordNet's own Morphy finds them."""

import dataclasses
import functools
from collections.abc import Iterator, Mapping, Sequence

from scipy import sparse

# For each part of speech, the endings to try in turn and what replaces each, as listed in morphy(7WN).
SUFFIX_RULES = {
    "noun": (
        *(("s", ""), ("ses", "s"), ("xes", "x"), ("zes", "z")),
        *(("ches", "ch"), ("shes", "sh"), ("men", "man"), ("ies", "y")),
    ),
    "verb": (("s", ""), ("ies", "y"), ("es", "e"), ("es", ""), ("ed", "e"), ("ed", ""), ("ing", "e"), ("ing", "")),
    "adj": (("er", ""), ("est", ""), ("er", "e"), ("est", "e")),
    "adv": (),
}
PARTS_OF_SPEECH = tuple(SUFFIX_RULES)


@dataclasses.dataclass(frozen=True, eq=False)
class WordNet:
    """An entry is a one-word lemma, in its own case, as one part of speech. The matrices are Boolean.

    Attributes:
        checksum: A digest of the database files, wherever they are.
        entries: For each part of speech, the number of each lemma's entry.
        exceptions: For each part of speech, the lemmas of each irregular form.
        senses: Entries by synsets.
        hypernyms: Synsets by their direct hypernyms, without those of instances.
        antonyms: Entries by entries.
    """

    checksum: str
    entries: Mapping[str, Mapping[str, int]]
    exceptions: Mapping[str, Mapping[str, Sequence[str]]]
    senses: sparse.csr_array
    hypernyms: sparse.csr_array
    antonyms: sparse.csr_array

    @functools.cached_property
    def lemmas(self) -> Mapping[int, str]:
        """The lemma of each entry."""
        return {entry: lemma for entries in self.entries.values() for lemma, entry in entries.items()}

    def look_up(self, word: str) -> frozenset[int]:
        """Every entry that a word may be a form of, as typed or in lower case, in any part of speech."""
        return frozenset(
            entries[lemma]
            for part, entries in self.entries.items()
            for spelling in {word, word.lower()}
            for lemma in self._base_forms(spelling, part)
            if lemma in entries
        )

    def _base_forms(self, word: str, part: str) -> Iterator[str]:
        """The word itself, then its lemmas in the exception list, or else the first that a suffix rule finds."""
        yield word
        if word in self.exceptions[part]:
            yield from self.exceptions[part][word]
        elif not (part == "noun" and (len(word) <= 2 or word.endswith("ss"))):
            for ending, replacement in SUFFIX_RULES[part]:
                if word.endswith(ending) and (stem := word.removesuffix(ending) + replacement) in self.entries[part]:
                    yield stem
                    return
