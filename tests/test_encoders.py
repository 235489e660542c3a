"""Each family of encoders against `transformers`, and scoring with a checkpoint that is fine-tuned already."""

import functools
import itertools
import json
import shutil

import numpy as np
import pytest
import torch
import transformers
from transformers.models.deberta_v2.modeling_deberta_v2 import make_log_bucket_position

from rnli_jax import UserError
from rnli_jax.data.inputs import load_labelled
from rnli_jax.data.labels import to_classes
from rnli_jax.evaluation.batches import EMPTY, joined_batches, packed_batches
from rnli_jax.evaluation.pretrained import PretrainedClassifier
from rnli_jax.models.bert.architecture import BertConfig
from rnli_jax.models.bert.featurizer import BertFeaturizer
from rnli_jax.models.bert.relative import distance_rows
from tests.checkpoints import CLASSES, KINDS, PAIRS, dataset_of, edit_json, their_inputs, their_logits, write_checkpoint

MINI_LM, DEBERTA = "cross-encoder/nli-MiniLM2-L6-H768", "cross-encoder/nli-deberta-v3-xsmall"


@pytest.fixture(scope="module")
def checkpoint(tmp_path_factory):
    return functools.cache(lambda kind: write_checkpoint(tmp_path_factory.mktemp("checkpoint"), kind))


@pytest.fixture
def copy(checkpoint, tmp_path):
    return shutil.copytree(checkpoint("roberta"), tmp_path / "copy")


def _featurizer(spec):
    return BertFeaturizer.build(None, BertFeaturizer.open_source(str(spec)))


def _our_ids(featurizer, pairs, max_length=512):
    data, extra = featurizer.encode(dataset_of(pairs), max_length, None), featurizer.architecture.separators - 1
    sides = ((data.premises[row].tolist(), data.hypotheses[row].tolist()) for row in range(len(data)))
    return [premise + premise[-1:] * extra + hypothesis[1:] for premise, hypothesis in sides]


@pytest.mark.parametrize("kind", KINDS)
def test_logits_match_and_only_what_the_checkpoint_cannot_hold_is_cut(checkpoint, kind, capsys):
    model, pairs = PretrainedClassifier.open(str(checkpoint(kind))), [*PAIRS, ("a b " * 40, "the dog")]
    longest = 64 if "roberta" in kind else 66
    theirs = their_logits(checkpoint(kind), pairs, truncation=True, max_length=longest)
    assert theirs.std(axis=0).max() > 0.01
    np.testing.assert_allclose(model.logits(dataset_of(pairs)), theirs, rtol=0, atol=1e-4)
    assert model.classes == CLASSES
    assert f"cut 1 of its sentences to fit each pair in the checkpoint's {longest} tokens" in capsys.readouterr().err


@pytest.mark.parametrize("kind", ["bert", "roberta", "xlm-roberta", "deberta-v3"])
def test_ids_match_at_each_length_before_and_after_storing(checkpoint, kind, tmp_path):
    _featurizer(checkpoint(kind)).save(tmp_path)
    sides = [" ".join(["dog"] * length) for length in (1, 3, 4, 5, 6, 9, 10, 30, 31)]
    pairs = [*PAIRS, *itertools.product(sides, sides)]
    for featurizer, length in itertools.product(
        [_featurizer(checkpoint(kind)), BertFeaturizer.load(tmp_path)], (12, 13, 64)
    ):
        theirs = their_inputs(checkpoint(kind), pairs, truncation=True, max_length=length)
        assert _our_ids(featurizer, pairs, length) == theirs["input_ids"]


@pytest.mark.parametrize(
    ("kind", "options"),
    [
        ("roberta", {"add_prefix_space": True}),
        ("xlm-roberta", {"add_prefix_space": False}),
        ("deberta-v3", {"do_lower_case": True, "split_by_punct": True}),
    ],
)
def test_the_tokenizers_config_overrides_its_file(checkpoint, kind, options, tmp_path):
    copy = shutil.copytree(checkpoint(kind), tmp_path / "copy")
    edit_json(copy / "tokenizer_config.json", **options)
    ours = _our_ids(_featurizer(copy), PAIRS)
    assert ours == their_inputs(copy, PAIRS)["input_ids"] != _our_ids(_featurizer(checkpoint(kind)), PAIRS)


def test_robertas_tokenizer_is_rebuilt_from_its_older_files(copy):
    theirs, stored = their_inputs(copy, PAIRS)["input_ids"], json.loads((copy / "tokenizer.json").read_bytes())["model"]
    (copy / "tokenizer.json").unlink()
    (copy / "vocab.json").write_text(json.dumps(stored["vocab"]))
    (copy / "merges.txt").write_text("".join(f"{' '.join(pair)}\n" for pair in stored["merges"]), encoding="utf-8")
    assert _our_ids(_featurizer(copy), PAIRS) == theirs
    edit_json(copy / "tokenizer_config.json", tokenizer_class="XLMRobertaTokenizer")
    with pytest.raises(UserError, match=r"no tokenizer\.json, which a XLMRobertaTokenizer needs"):
        _featurizer(copy)


def test_far_distances_fall_in_debertas_own_buckets():
    theirs = make_log_bucket_position(torch.arange(-512, 513), 256, 512).long() + 256
    assert distance_rows(BertConfig(position_buckets=256), 512).tolist() == theirs.clamp(0, 511).tolist()


def _name_labels(folder, *names):
    edit_json(folder / "config.json", id2label=dict(enumerate(names)))


def test_labels_are_matched_by_name_and_unnamed_ones_need_their_order(copy):
    _name_labels(copy, "ENTAILMENT", "Neutral", "contradicts")
    assert PretrainedClassifier.open(str(copy)).classes == ("entailment", "neutral", "contradiction")
    with pytest.raises(UserError, match="same labels in another order"):
        PretrainedClassifier.open(f"{copy}:labels=c/e/n")
    _name_labels(copy, "Refuted", "neutral", "Supported")
    assert PretrainedClassifier.open(str(copy)).classes == ("Refuted", "neutral", "Supported")

    _name_labels(copy, "LABEL_0", "LABEL_1", "LABEL_2")
    with pytest.raises(UserError, match=f"wrong guess.*{copy}:labels=contradiction/entailment/neutral"):
        PretrainedClassifier.open(str(copy))
    one, other = (PretrainedClassifier.open(f"{copy}:labels={order}") for order in ("c/e/n", "e/n/c"))
    assert (one.classes, one.name) == (CLASSES, f"{copy}:labels=c/e/n")
    assert one.checksum != other.checksum
    assert one.description.startswith("RoBERTa, 3 layers of 12, ")
    for order, message in {"e/n": "needs 3 names", "e/entailment/c": "one label twice"}.items():
        with pytest.raises(UserError, match=message):
            PretrainedClassifier.open(f"{copy}:labels={order}")


@pytest.mark.parametrize("head", [transformers.AutoModelForMaskedLM, transformers.AutoModelForTokenClassification])
def test_a_checkpoint_with_another_head_is_refused_with_the_command_that_tunes_it(head, tmp_path):
    with pytest.raises(UserError, match=f"rnli --config transformer:small --config.model.pretrained={tmp_path} "):
        PretrainedClassifier.open(str(write_checkpoint(tmp_path, "bert", head)))


@pytest.mark.parametrize(("kind", "title"), [("bart", "BART"), ("deberta", "DeBERTa-v1"), ("t5", "t5")])
def test_another_family_is_named_before_its_weights_are_fetched(kind, title, tmp_path, monkeypatch):
    (tmp_path / "config.json").write_text(json.dumps({"model_type": kind}))
    fetched = []

    def download(name, allow_patterns, **_):
        fetched.extend(allow_patterns)
        return tmp_path

    monkeypatch.setattr("huggingface_hub.snapshot_download", download)
    with pytest.raises(UserError, match=f"some/model: Its family is {title} .* --predictions"):
        PretrainedClassifier.open("some/model")
    assert fetched == ["config.json"]


@pytest.mark.parametrize(
    ("batches", "shapes", "padding"),
    [(functools.partial(joined_batches, accelerated=False), 12, 0.15), (packed_batches, 1, 0.03)],
)
def test_joined_batches_hold_each_pair_once_in_few_shapes_with_little_padding(batches, shapes, padding):
    lengths = np.random.default_rng(0).integers(3, 60, (2, 4000)).sum(axis=0)
    found = [(slots.reshape(-1, joining.pairs), joining) for slots, joining in batches(lengths, 1024, 2)]
    assert sorted(np.concatenate([slots[slots != EMPTY] for slots, _ in found])) == list(range(4000))
    assert all((lengths[slots] * (slots != EMPTY)).sum(axis=1).max() <= each.width for slots, each in found)
    assert all(len(slots) % 2 == 0 for slots, _ in found)
    assert len({each for _, each in found}) <= shapes
    assert sum(len(slots) * each.width for slots, each in found) < (1 + padding) * lengths.sum()


@pytest.fixture
def mismatched(reference_dir, monkeypatch):
    monkeypatch.delenv("RNLI_OFFLINE")
    return load_labelled(str(reference_dir / "data/mnli/multinli_1.0_dev_mismatched.jsonl.gz"))


@pytest.mark.slow
@pytest.mark.parametrize("name", [MINI_LM, DEBERTA])
def test_a_published_classifier_matches(name, monkeypatch):
    monkeypatch.delenv("RNLI_OFFLINE")
    # The long pair reaches the distances that share a bucket.
    pairs = [*PAIRS, ("A man inspects the uniform of a figure in some East Asian country. " * 12, "He sleeps.")]
    model = PretrainedClassifier.open(name)
    np.testing.assert_allclose(model.logits(dataset_of(pairs)), their_logits(name, pairs), rtol=0, atol=1e-4)
    assert model.classes == CLASSES


@pytest.mark.slow
def test_a_published_classifier_gets_its_labels_right(mismatched):
    model, data = PretrainedClassifier.open(DEBERTA), mismatched.take(np.arange(30))
    assert np.mean(model.logits(data).argmax(axis=1) == to_classes(data, model.classes)) > 0.7


@pytest.mark.slow
@pytest.mark.parametrize("name", [MINI_LM, DEBERTA])
def test_a_published_tokenizer_matches_on_a_real_corpus(name, mismatched):
    pairs = [*PAIRS, *zip(mismatched.pairs.premises[:3000], mismatched.pairs.hypotheses, strict=False)]
    assert (
        _our_ids(_featurizer(name), pairs, 48) == their_inputs(name, pairs, truncation=True, max_length=48)["input_ids"]
    )


@pytest.mark.slow
def test_xlm_roberta_matches_with_its_published_weights(tmp_path, monkeypatch):
    """It has no head, so `transformers` gives it one. Its first four layers are enough, and quicker."""
    monkeypatch.delenv("RNLI_OFFLINE")
    name, options = "FacebookAI/xlm-roberta-base", {"id2label": dict(enumerate(CLASSES)), "num_hidden_layers": 4}
    assert _our_ids(_featurizer(name), PAIRS) == their_inputs(name, PAIRS)["input_ids"]
    torch.manual_seed(0)
    transformers.AutoModelForSequenceClassification.from_pretrained(name, **options).save_pretrained(tmp_path)
    transformers.AutoTokenizer.from_pretrained(name).save_pretrained(tmp_path)
    ours = PretrainedClassifier.open(str(tmp_path)).logits(dataset_of(PAIRS))
    np.testing.assert_allclose(ours, their_logits(tmp_path, PAIRS), rtol=0, atol=1e-4)
    shutil.rmtree(tmp_path)  # it is large
