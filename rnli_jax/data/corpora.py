"""The named corpora. To add one, declare it here."""

import dataclasses
from collections.abc import Mapping

from rnli_jax.data import layouts
from rnli_jax.data.download import Remote
from rnli_jax.data.labels import THREE_WAY, TWO_WAY


@dataclasses.dataclass(frozen=True)
class Split:
    """One split of a corpus.

    Attributes:
        remote: The published file or archive that holds it.
        filenames: The forms of its original file, which all hold the same pairs. A form may include its folder.
        size: The official number of labelled pairs, if it is known.
        selected_on: For a test set, the `NAME:SPLIT` on which models are picked. The two share no pair.
    """

    remote: Remote
    filenames: tuple[str, ...]
    size: int | None
    selected_on: str | None = None


@dataclasses.dataclass(frozen=True)
class Corpus:
    """A published corpus.

    Attributes:
        layout: Reads its original files.
        stand_ins: The splits that serve as `dev` and `test` where it has none of those names.
        markup: What to remove from its sentences.
        caveat: What a reader of transfer figures on it must know.
    """

    citation: str
    licence: str
    labels: tuple[str, ...]
    splits: Mapping[str, Split]
    layout: layouts.SplitReader = layouts.any_format
    stand_ins: Mapping[str, str] = dataclasses.field(default_factory=dict)
    markup: tuple[str, ...] = ()
    caveat: str | None = None


def _remote(url: str, checksum: str | None = None) -> Remote:
    return Remote(url.rpartition("/")[2].partition("?")[0], url, checksum)


def _splits(
    name: str, remote: Remote, filenames: tuple[str, ...], sizes: Mapping[str, int | None], select: str | None = None
) -> dict[str, Split]:
    """Splits whose address and files have their name in place of `{}`. `test` is selected on `dev`, or `select`."""
    return {
        split: Split(
            Remote(remote.filename.format(split), remote.url.format(split), remote.checksum),
            tuple(filename.format(split) for filename in filenames),
            size,
            (select or f"{name}:dev") if split == "test" else None,
        )
        for split, size in sizes.items()
    }


_UNSTATED = "not stated"
_SNLI = _remote(
    "https://nlp.stanford.edu/projects/snli/snli_1.0.zip",
    "sha256:afb3d70a5af5d8de0d9d81e2637e0fb8c22d1235c2749d83125ca43dab0dbd3e",
)
_SNLI_HARD = _remote(
    "https://nlp.stanford.edu/projects/snli/snli_1.0_test_hard.jsonl", "md5:75430b13d2a95c752935cb993d00d7fb"
)
_MNLI = _remote(
    "https://cims.nyu.edu/~sbowman/multinli/multinli_1.0.zip",
    "sha256:049f507b9e36b1fcb756cfd5aeb3b7a0cfcb84bf023793652987f7e7e0957822",
)
_SICK = _remote("https://zenodo.org/record/2787612/files/SICK.zip?download=1")
_SCITAIL = _remote(
    "https://ai2-public-datasets.s3.amazonaws.com/scitail/SciTailV1.1.zip",
    "sha256:3fccd37350a94ca280b75998568df85fc2fc62843a3198d644fcbf858e6943d5",
)
_MPE = _remote("https://raw.githubusercontent.com/aylai/MultiPremiseEntailment/master/data/MPE/mpe_{}.txt")
_JOCI = _remote(
    "https://github.com/sheng-z/JOCI/raw/master/data/joci.csv.zip",
    "sha256:7812ddfa6e58d6bc8010dc88d9d2600cb8c559fc978201223012256f609017cb",
)
_ADD_ONE = _remote("http://www.seas.upenn.edu/~nlp/resources/AN-composition.tgz")
_RECAST = _remote("https://github.com/decompositional-semantics-initiative/DNC/raw/master/inference_is_everything.zip")
_GLUE = _remote("https://www.dropbox.com/s/ju7d95ifb072q9f/diagnostic-full.tsv?dl=1")
_HANS = _remote(
    "https://raw.githubusercontent.com/tommccoy1/hans/master/heuristics_evaluation_set.txt",
    "sha256:c55b62feef9913070e88f38938dc2492018c945ac81f70139346472494124e79",
)
_BREAKING = _remote(
    "https://github.com/BIU-NLP/Breaking_NLI/raw/master/breaking_nli_dataset.zip",
    "sha256:b209e8d4ab15bcd8a5fc76be1c70452e4e253a92eaccb1c66c0b1b973e445371",
)
_MPE_CITATION = "Lai et al. 2017, Natural Language Inference from Multiple Premises"
_RECAST_CITATION = "recast by White et al. 2017, Inference is Everything"
_SIZES_UNKNOWN = dict.fromkeys(("train", "dev", "test"))


def _mnli(split: str, size: int, selected_on: str | None = None) -> Split:
    return Split(_MNLI, (f"multinli_1.0_{split}.jsonl", f"multinli_1.0_{split}.txt"), size, selected_on)


CORPORA = {
    "snli": Corpus(
        "Bowman et al. 2015, A large annotated corpus for learning natural language inference",
        "CC BY-SA 4.0",
        THREE_WAY,
        _splits("snli", _SNLI, ("snli_1.0_{}.jsonl", "snli_1.0_{}.txt"), {"train": 549_367, "dev": 9842, "test": 9824}),
    ),
    "snli_hard": Corpus(
        "Gururangan et al. 2018, Annotation Artifacts in Natural Language Inference Data",
        "CC BY-SA 4.0",
        THREE_WAY,
        _splits("snli_hard", _SNLI_HARD, (_SNLI_HARD.filename, "snli_1.0_test_hard.txt"), {"test": 3261}, "snli:dev"),
        caveat="SNLI-hard is the part of SNLI's test set that one hypothesis-only model got wrong, and models are "
        "picked for it on SNLI dev, which is biased.",
    ),
    "mnli": Corpus(
        "Williams et al. 2018, A Broad-Coverage Challenge Corpus for Sentence Understanding through Inference",
        "mostly OANC",
        THREE_WAY,
        {
            "train": _mnli("train", 392_702),
            "dev_matched": _mnli("dev_matched", 9815, "mnli:dev_mismatched"),
            "dev_mismatched": _mnli("dev_mismatched", 9832, "mnli:dev_matched"),
        },
        stand_ins={"dev": "dev_matched", "test": "dev_mismatched"},
        caveat="MultiNLI's test labels are not public, so each dev set is scored with models picked on the other.",
    ),
    "sick": Corpus(
        "Marelli et al. 2014, A SICK cure for the evaluation of compositional distributional semantic models",
        "CC BY-NC-SA 3.0",
        THREE_WAY,
        _splits("sick", _SICK, ("SICK.txt",), {"train": 4439, "dev": 495, "test": 4906, "all": 9840}),
        layouts.sick,
        caveat="Belinkov et al. 2019 read SICK's pair id as the premise, so their SICK figures are not comparable.",
    ),
    "scitail": Corpus(
        "Khot et al. 2018, SciTail: A Textual Entailment Dataset from Science Question Answering",
        "Apache-2.0",
        TWO_WAY,
        _splits(
            "scitail",
            _SCITAIL,
            ("scitail_1.0_{}.tsv", "scitail_1.0_{}.txt"),
            {"train": 23_596, "dev": 1304, "test": 2126},
        ),
        layouts.scitail,
    ),
    "mpe": Corpus(
        _MPE_CITATION,
        _UNSTATED,
        THREE_WAY,
        _splits("mpe", _MPE, (_MPE.filename,), {"train": 8000, "dev": 1000, "test": 1000}),
        layouts.mpe,
        caveat="MPE's four premises are joined here; the figures of Belinkov et al. 2019 fit mpe_single instead.",
    ),
    "mpe_single": Corpus(
        _MPE_CITATION,
        _UNSTATED,
        THREE_WAY,
        _splits("mpe_single", _MPE, (_MPE.filename,), {"train": 32_000, "dev": 4000, "test": 4000}),
        layouts.mpe_single,
        caveat="Each MPE item gives four pairs, all with the label that was given to its four premises together, "
        "so a label may not hold for one premise alone.",
    ),
    "joci": Corpus(
        "Zhang et al. 2017, Ordinal Common-sense Inference",
        _UNSTATED,
        THREE_WAY,
        _splits("joci", _JOCI, ("joci.csv",), {"train": 26_492, "dev": 3311, "test": 3311, "all": 39_038}),
        layouts.joci,
        caveat="Most of JOCI's premises come from SNLI train, and its split follows the code of Belinkov et al. 2019 "
        "but is not confirmed to be their paper's.",
    ),
    "add_one_rte": Corpus(
        'Pavlick and Callison-Burch 2016, Most "babies" are "little" and most "problems" are "huge"',
        _UNSTATED,
        TWO_WAY,
        _splits(
            "add_one_rte",
            _ADD_ONE,
            ("addone-entailment/splits/data.{}", "data.{}"),
            {"train": 4481, "dev": 510, "test": 387},
        ),
        layouts.add_one_rte,
        markup=("<b><u>", "</u></b>"),
        caveat="ADD-ONE-RTE's test set has 387 pairs, 85% of them not entailed, so a model gains on it just by "
        "predicting entailment less often.",
    ),
    "dpr": Corpus(
        f"Rahman and Ng 2012, {_RECAST_CITATION}",
        _UNSTATED,
        TWO_WAY,
        _splits("dpr", _RECAST, ("dpr_data.txt",), {"train": 2080, "dev": 486, "test": 1096, "all": 3662}),
        layouts.recast,
    ),
    "fnplus": Corpus(
        f"Pavlick et al. 2015, {_RECAST_CITATION}",
        _UNSTATED,
        TWO_WAY,
        _splits("fnplus", _RECAST, ("fnplus_data.txt",), {**_SIZES_UNKNOWN, "all": 154_605}),
        layouts.recast,
    ),
    "spr": Corpus(
        f"Reisinger et al. 2015, {_RECAST_CITATION}",
        _UNSTATED,
        TWO_WAY,
        _splits("spr", _RECAST, ("sprl_data.txt",), {**_SIZES_UNKNOWN, "all": 154_608}),
        layouts.recast,
    ),
    "glue_diagnostic": Corpus(
        "Wang et al. 2018, GLUE: A Multi-Task Benchmark and Analysis Platform for Natural Language Understanding",
        _UNSTATED,
        THREE_WAY,
        _splits("glue_diagnostic", _GLUE, (_GLUE.filename,), {"test": 1104}, "mnli:dev_matched"),
        caveat="GLUE's diagnostic set has no dev split, so models are picked for it on MultiNLI matched.",
    ),
    "hans": Corpus(
        "McCoy et al. 2019, Right for the Wrong Reasons",
        "MIT",
        TWO_WAY,
        _splits(
            "hans", _HANS, (_HANS.filename, "heuristics_evaluation_set.jsonl"), {"test": 30_000}, "mnli:dev_matched"
        ),
        caveat="HANS tests reliance on word overlap, not on the hypothesis alone, and always predicting one label "
        "scores 50%. Models are picked for it on MultiNLI matched.",
    ),
    "breaking_nli": Corpus(
        "Glockner et al. 2018, Breaking NLI Systems with Sentences that Require Simple Lexical Inferences",
        "CC BY-SA 4.0",
        THREE_WAY,
        _splits("breaking_nli", _BREAKING, ("dataset.jsonl",), {"test": 8193}, "snli:dev"),
        caveat="Breaking NLI's premises come from SNLI and 87% of its pairs are contradictions. Models are picked "
        "for it on SNLI dev.",
    ),
}
