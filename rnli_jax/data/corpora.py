"""The named corpora. To add one, declare it here."""

import dataclasses
from collections.abc import Mapping

from rnli_jax.data import layouts
from rnli_jax.data.corpus import Corpus, Derived
from rnli_jax.data.labels import TWO_WAY


def _recast(citation: str, filename: str, splits: Mapping[str, int | None]) -> Corpus:
    return Corpus(
        citation=f"{citation}, recast by White et al. 2017, Inference is Everything",
        labels=TWO_WAY,
        splits=splits,
        url="https://github.com/decompositional-semantics-initiative/DNC/raw/master/inference_is_everything.zip",
        filenames=(filename,),
        layout=layouts.recast,
    )


def _hard_part(whole: str, size: int, licence: str, path: str) -> Corpus:
    return Corpus(
        citation=f"Pairs of {whole}, chosen in the repository technion-cs-nlp/Generative-NLI",
        licence=licence,
        splits={"test": size},
        url=f"https://raw.githubusercontent.com/technion-cs-nlp/Generative-NLI/{path}",
        filenames=(path.rpartition("/")[2],),
        challenges="hypothesis",
        part_of=whole,
        caveat=f"This is the part of {whole} that one hypothesis-only model got wrong, and not the hard set of "
        f"Gururangan et al. 2018. Models must not be picked for it on {whole}.",
    )


_MPE = Corpus(
    citation="Lai et al. 2017, Natural Language Inference from Multiple Premises",
    splits={"train": 8000, "dev": 1000, "test": 1000},
    url="https://raw.githubusercontent.com/aylai/MultiPremiseEntailment/master/data/MPE/mpe_{}.txt",
    filenames=("mpe_{}.txt",),
    layout=layouts.mpe,
    caveat="MPE's four premises are joined here; the figures of Belinkov et al. 2019 fit mpe_single instead.",
)
_ROLES = ("train", "dev", "test")
_SIZES_UNKNOWN = dict.fromkeys(_ROLES)
# Their test labels are withheld, so the field reports on dev, which must then not steer the training.
_TESTED_ON_DEV = {"dev": None, "test": "dev"}
_VERDICTS = {"SUPPORTS": "entailment", "NOT ENOUGH INFO": "neutral", "REFUTES": "contradiction"}
_NO_NEUTRAL = "no NOT ENOUGH INFO pair, and as in published figures, predicting neutral counts as wrong."
_SYMMETRIC = {
    "test": ("v0.1", "generated"),
    "v1_full": ("v0.1", "full"),
    "v2_dev": ("v0.2", "dev"),
    "v2_test": ("v0.2", "test"),
}
_DUPLICATES = ("duplicate", "not_duplicate")  # GLUE's names, which checkpoints tuned on QQP have too
_DUPLICATE_CODES = {"0": "not_duplicate", "1": "duplicate"}
_PAWS_CITATION = "Zhang et al. 2019, PAWS: Paraphrase Adversaries from Word Scrambling"
_ROUNDS = "123"

CORPORA = {
    "snli": Corpus(
        citation="Bowman et al. 2015, A large annotated corpus for learning natural language inference",
        licence="CC BY-SA 4.0",
        splits={"train": 549_367, "dev": 9842, "test": 9824},
        url="https://nlp.stanford.edu/projects/snli/snli_1.0.zip",
        checksum="sha256:afb3d70a5af5d8de0d9d81e2637e0fb8c22d1235c2749d83125ca43dab0dbd3e",
        filenames=("snli_1.0_{}.jsonl", "snli_1.0_{}.txt"),
    ),
    "snli_hard": Corpus(
        citation="Gururangan et al. 2018, Annotation Artifacts in Natural Language Inference Data",
        licence="CC BY-SA 4.0",
        splits={"test": 3261},
        url="https://nlp.stanford.edu/projects/snli/snli_1.0_test_hard.jsonl",
        checksum="md5:75430b13d2a95c752935cb993d00d7fb",
        filenames=("snli_1.0_test_hard.jsonl", "snli_1.0_test_hard.txt"),
        challenges="hypothesis",
        part_of="snli:test",
        caveat="SNLI-hard is the part of SNLI's test set that one hypothesis-only model got wrong, and models are "
        "picked for it on SNLI dev, which is biased.",
    ),
    "snli_dev_hard": _hard_part(
        "snli:dev",
        2881,
        "CC BY-SA 4.0",
        "9682095b9fdbc8923da887c33168c6fb02c0a4a6/data/snli_1.0/cl_snli_val_hard_source_file",
    ),
    "mnli": Corpus(
        citation="Williams et al. 2018, A Broad-Coverage Challenge Corpus for Sentence Understanding through Inference",
        licence="mostly OANC",
        splits={"train": 392_702, "dev_matched": 9815, "dev_mismatched": 9832},
        url="https://cims.nyu.edu/~sbowman/multinli/multinli_1.0.zip",
        checksum="sha256:049f507b9e36b1fcb756cfd5aeb3b7a0cfcb84bf023793652987f7e7e0957822",
        filenames=("multinli_1.0_{}.jsonl", "multinli_1.0_{}.txt"),
        stand_ins={"dev": "dev_matched", "test": "dev_mismatched"},
        caveat="MultiNLI's test labels are not public, so each dev set is scored with models picked on the other.",
    ),
    "mnli_hard": _hard_part(
        "mnli:dev_mismatched",
        3914,
        "mostly OANC",
        "c7181dd52427f5f78625965e6dd98f44eaf30899/data/mnli/cl_multinli_dev_mismatched_hard_source_file",
    ),
    "anli": Corpus(
        citation="Nie et al. 2020, Adversarial NLI: A New Benchmark for Natural Language Understanding",
        licence="CC BY-NC 4.0",
        splits={
            **{"train": 162_865, "dev": 3200, "test": 3200},
            **{"train_r1": 16_946, "dev_r1": 1000, "test_r1": 1000},
            **{"train_r2": 45_460, "dev_r2": 1000, "test_r2": 1000},
            **{"train_r3": 100_459, "dev_r3": 1200, "test_r3": 1200},
        },
        derived={role: Derived(tuple(f"anli:{role}_r{n}" for n in _ROUNDS)) for role in _ROLES},
        url="https://dl.fbaipublicfiles.com/anli/anli_v1.0.zip",
        filenames=("R{1}/{0}.jsonl",),
        published_as={f"{role}_r{n}": (role, n) for role in _ROLES for n in _ROUNDS},
        layout=layouts.anli,
        caveat="ANLI's dev and test pairs were written to fool models trained on SNLI and MultiNLI, which can score "
        "below chance.",
    ),
    "sick": Corpus(
        citation="Marelli et al. 2014, A SICK cure for the evaluation of compositional distributional semantic models",
        licence="CC BY-NC-SA 3.0",
        splits={"train": 4439, "dev": 495, "test": 4906, "all": 9840},
        url="https://zenodo.org/record/2787612/files/SICK.zip?download=1",
        filenames=("SICK.txt",),
        layout=layouts.sick,
        caveat="Belinkov et al. 2019 read SICK's pair id as the premise, so their SICK figures are not comparable.",
    ),
    "scitail": Corpus(
        citation="Khot et al. 2018, SciTail: A Textual Entailment Dataset from Science Question Answering",
        licence="Apache-2.0",
        labels=TWO_WAY,
        splits={"train": 23_596, "dev": 1304, "test": 2126},
        url="https://ai2-public-datasets.s3.amazonaws.com/scitail/SciTailV1.1.zip",
        checksum="sha256:3fccd37350a94ca280b75998568df85fc2fc62843a3198d644fcbf858e6943d5",
        filenames=("scitail_1.0_{}.tsv", "scitail_1.0_{}.txt"),
        layout=layouts.scitail,
    ),
    "mpe": _MPE,
    "mpe_single": dataclasses.replace(
        _MPE,
        splits={"train": 32_000, "dev": 4000, "test": 4000},
        layout=layouts.mpe_single,
        caveat="Each MPE item gives four pairs, all with the label that was given to its four premises together, "
        "so a label may not hold for one premise alone.",
    ),
    "joci": Corpus(
        citation="Zhang et al. 2017, Ordinal Common-sense Inference",
        splits={"train": 26_492, "dev": 3311, "test": 3311, "all": 39_038},
        url="https://github.com/sheng-z/JOCI/raw/master/data/joci.csv.zip",
        checksum="sha256:7812ddfa6e58d6bc8010dc88d9d2600cb8c559fc978201223012256f609017cb",
        filenames=("joci.csv",),
        layout=layouts.joci,
        caveat="Most of JOCI's premises come from SNLI train, and its split follows the code of Belinkov et al. 2019 "
        "but is not confirmed to be their paper's.",
    ),
    "add_one_rte": Corpus(
        citation='Pavlick and Callison-Burch 2016, Most "babies" are "little" and most "problems" are "huge"',
        labels=TWO_WAY,
        splits={"train": 4481, "dev": 510, "test": 387},
        url="http://www.seas.upenn.edu/~nlp/resources/AN-composition.tgz",
        filenames=("addone-entailment/splits/data.{}", "data.{}"),
        layout=layouts.add_one_rte,
        markup=("<b><u>", "</u></b>"),
        caveat="ADD-ONE-RTE's test set has 387 pairs, 85% of them not entailed, so a model gains on it just by "
        "predicting entailment less often.",
    ),
    "dpr": _recast("Rahman and Ng 2012", "dpr_data.txt", {"train": 2080, "dev": 486, "test": 1096, "all": 3662}),
    "fnplus": _recast("Pavlick et al. 2015", "fnplus_data.txt", {**_SIZES_UNKNOWN, "all": 154_605}),
    "spr": _recast("Reisinger et al. 2015", "sprl_data.txt", {**_SIZES_UNKNOWN, "all": 154_608}),
    "glue_diagnostic": Corpus(
        citation="Wang et al. 2018, GLUE: A Multi-Task Benchmark and Analysis Platform for Natural Language "
        "Understanding",
        splits={"test": 1104},
        url="https://www.dropbox.com/s/ju7d95ifb072q9f/diagnostic-full.tsv?dl=1",
        filenames=("diagnostic-full.tsv",),
        caveat="GLUE's diagnostic set has no dev split, so models are picked for it on MultiNLI matched.",
    ),
    "hans": Corpus(
        citation="McCoy et al. 2019, Right for the Wrong Reasons",
        licence="MIT",
        labels=TWO_WAY,
        splits={"test": 30_000},
        url="https://raw.githubusercontent.com/tommccoy1/hans/master/heuristics_evaluation_set.txt",
        checksum="sha256:c55b62feef9913070e88f38938dc2492018c945ac81f70139346472494124e79",
        filenames=("heuristics_evaluation_set.txt", "heuristics_evaluation_set.jsonl"),
        challenges="overlap",
        caveat="HANS tests reliance on word overlap, not on the hypothesis alone, and always predicting one label "
        "scores 50%. Models are picked for it on MultiNLI matched.",
    ),
    "breaking_nli": Corpus(
        citation="Glockner et al. 2018, Breaking NLI Systems with Sentences that Require Simple Lexical Inferences",
        licence="CC BY-SA 4.0",
        splits={"test": 8193},
        url="https://github.com/BIU-NLP/Breaking_NLI/raw/master/breaking_nli_dataset.zip",
        checksum="sha256:b209e8d4ab15bcd8a5fc76be1c70452e4e253a92eaccb1c66c0b1b973e445371",
        filenames=("dataset.jsonl",),
        caveat="Breaking NLI's premises come from SNLI and 87% of its pairs are contradictions. Models are picked "
        "for it on SNLI dev.",
    ),
    "fever": Corpus(
        citation="Thorne et al. 2018, FEVER: a Large-scale Dataset for Fact Extraction and VERification, as pairs by "
        "Schuster et al. 2019",
        licence="CC BY-SA 3.0",
        codes=_VERDICTS,
        splits={"train": 242_911, "dev": 16_664, "dev_disjoint": 13_844},
        derived={"dev_disjoint": Derived(("fever:dev",), tuple(f"fever_symmetric:{split}" for split in _SYMMETRIC))},
        url="https://www.dropbox.com/s/{2}/fever.{0}.jsonl?dl=1",
        filenames=("fever.{0}.jsonl", "fever_{1}_source_file"),
        published_as={"train": ("train", "train", "v1a0depfg7jp90f"), "dev": ("dev", "val", "bdwf46sa2gcuf6j")},
        stand_ins=_TESTED_ON_DEV,
        caveat=f"FEVER dev has {_NO_NEUTRAL}",
    ),
    "fever_symmetric": Corpus(
        citation="Schuster et al. 2019, Towards Debiasing Fact Verification Models",
        licence="CC BY-SA 3.0",
        codes=_VERDICTS,
        splits={"test": 717, "v1_full": 956, "v2_dev": 708, "v2_test": 712, "v2_dev_disjoint": 637},
        derived={"v2_dev_disjoint": Derived(("fever_symmetric:v2_dev",), ("fever_symmetric:v2_test",))},
        url="https://raw.githubusercontent.com/TalSchuster/FeverSymmetric/master/symmetric_{0}/fever_symmetric_{1}.jsonl",
        filenames=("fever_symmetric_{1}.jsonl",),
        published_as=_SYMMETRIC,
        challenges="hypothesis",
        rewrites="fever:dev",
        caveat=f"Symmetric is small, and is built from FEVER dev. It has {_NO_NEUTRAL}",
    ),
    "qqp": Corpus(
        citation="Iyer et al. 2017, First Quora Dataset Release: Question Pairs, as split by GLUE",
        licence="Quora's terms",
        labels=_DUPLICATES,
        codes=_DUPLICATE_CODES,
        splits={"train": 363_846, "dev": 40_430},
        url="https://dl.fbaipublicfiles.com/glue/data/QQP-clean.zip",
        filenames=("{}.tsv",),
        layout=layouts.qqp,
        stand_ins=_TESTED_ON_DEV,
    ),
    "paws_qqp": Corpus(
        citation=_PAWS_CITATION,
        licence="Quora's terms",
        labels=_DUPLICATES,
        codes=_DUPLICATE_CODES,
        splits={"test": 677},
        url="https://github.com/google-research-datasets/paws",
        must_be_built=True,
        filenames=("dev_and_test.tsv",),
        layout=layouts.paws_qqp,
        challenges="overlap",
        caveat="PAWS-QQP has 677 pairs, 72% of them not duplicates, so a model gains on it just by predicting "
        "duplicate less often. It scrambles questions of QQP, some of which are in QQP train.",
    ),
    "paws_wiki": Corpus(
        citation=_PAWS_CITATION,
        licence="free for any purpose",
        labels=_DUPLICATES,
        codes=_DUPLICATE_CODES,
        splits={"train": 49_401, "dev": 8000, "test": 8000},
        url="https://storage.googleapis.com/paws/english/paws_wiki_labeled_final.tar.gz",
        filenames=("{}.tsv",),
        challenges="overlap",
    ),
}
# Each split by its `NAME:SPLIT`, with its corpus.
CORPUS_OF = {f"{name}:{split}": corpus for name, corpus in CORPORA.items() for split in corpus.splits}

# For each test set, the split on which models are picked. The two share no pair. Some have none.
SELECTION_SPLITS = {
    **{f"{name}:test": f"{name}:dev" for name, corpus in CORPORA.items() if {"dev", "test"} <= {*corpus.splits}},
    **{f"anli:test_r{n}": f"anli:dev_r{n}" for n in _ROUNDS},
    "fever_symmetric:v2_test": "fever_symmetric:v2_dev_disjoint",  # half of v0.1 is in v0.2 dev
    **dict.fromkeys(("snli_hard:test", "breaking_nli:test"), "snli:dev"),
    **dict.fromkeys(("mnli:dev_mismatched", "glue_diagnostic:test", "hans:test"), "mnli:dev_matched"),
    "mnli:dev_matched": "mnli:dev_mismatched",
    "demo:test": "demo:dev",
    "demo:unbiased": "demo:unbiased_dev",
    "demo:unbiased_paired": "demo:unbiased_dev_paired",
}
# The splits on which figures are reported. A derived one would only repeat others.
TEST_SPLITS = tuple(
    f"{name}:{split}"
    for name, corpus in CORPORA.items()
    for split in corpus.splits
    if split not in corpus.derived
    and (f"{name}:{split}" in SELECTION_SPLITS or split == corpus.stand_ins.get("test", "test"))
)
