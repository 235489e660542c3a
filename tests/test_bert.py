"""BERT against `transformers`: the same token ids, outputs and gradients, from every layout of checkpoint."""

import json
import os
import shutil
import string

import jax
import numpy as np
import pytest
import safetensors.torch
import torch
import transformers
from huggingface_hub import errors
from huggingface_hub.utils import httpx

import rnli_jax
from rnli_jax import UserError
from rnli_jax.data import batching
from rnli_jax.data.dataset import Dataset
from rnli_jax.data.inputs import load_labelled
from rnli_jax.data.pairs import Pairs
from rnli_jax.data.tokenizer import TREEBANK_ONLY, VERSION
from rnli_jax.evaluation.stored import StoredRun
from rnli_jax.models.base import frozen_variables
from rnli_jax.models.bert.activations import ACTIVATIONS
from rnli_jax.models.bert.featurizer import BertFeaturizer
from rnli_jax.util.errors import AbsentData
from tests.support import assert_trees_close, member, other_pair, tiny_config, tiny_model, write_pairs

SMALL, BASE = "google/bert_uncased_L-2_H-128_A-2", "google-bert/bert-base-uncased"
VOCABULARY = [
    *("[PAD]", "[unused0]", "[UNK]", "[CLS]", "[SEP]", "[MASK]", "the", "The", "dog", "cafe", "café", "##ing", "犬"),
    *string.ascii_letters,
    *string.punctuation,
    *(f"##{letter}" for letter in string.ascii_lowercase),
]
AWKWARD = [
    ("The dog isn't running.", "the café, the CAFE\u0301"),
    ("犬が走る \U0001f600 İstanbul", "tab\tnew\nline\u00a0zero\u200bwidth\x00nul \ufffd"),
    ("the [SEP] dog [CLS]", "[MASK] [UNK] [PAD] ##ing"),
    ("x" * 101, "$3.50 -- e.g. U.S.-based"),
    ("dog", " "),
    (" ", "dog"),
]


@pytest.fixture(scope="module")
def checkpoint(tmp_path_factory):
    """With a pretraining head, and no weight left at a zero or a one that could hide a mistake."""
    folder = tmp_path_factory.mktemp("checkpoint")
    sizes = {"hidden_size": 12, "num_attention_heads": 3, "intermediate_size": 20, "num_hidden_layers": 3}
    config = transformers.BertConfig(vocab_size=len(VOCABULARY) + 2, max_position_embeddings=64, **sizes)
    torch.manual_seed(0)
    model = transformers.BertForPreTraining(config)
    for weight in model.parameters():
        torch.nn.init.normal_(weight, std=0.4)
    model.save_pretrained(folder)
    transformers.BertTokenizer({token: index for index, token in enumerate(VOCABULARY)}).save_pretrained(folder)
    return folder


@pytest.fixture
def copy(checkpoint, tmp_path):
    return shutil.copytree(checkpoint, tmp_path / "copy")


def _edit_json(path, **changes):
    path.write_text(json.dumps(json.loads(path.read_text()) | changes))


def _edit_weights(folder, change):
    path = folder / "model.safetensors"
    safetensors.torch.save_file(change(safetensors.torch.load(path.read_bytes())), path)


def _keep_only_vocab_txt(folder):
    (folder / "tokenizer.json").unlink()
    (folder / "vocab.txt").write_text("".join(f"{token}\n" for token in VOCABULARY), encoding="utf-8")


def _dataset(pairs):
    return Dataset.from_pairs(Pairs("pairs", *zip(*pairs, strict=True), np.zeros(len(pairs), np.int8)))


def _featurizer(spec):
    return BertFeaturizer.build(None, BertFeaturizer.open_source(str(spec)))


def _early_featurizer(spec, folder):
    """As runs stored it before their ids followed `transformers` in every detail."""
    _featurizer(spec).save(folder)
    stored = json.loads((folder / "words.json").read_text())
    del stored["legacy"]
    (folder / "words.json").write_text(json.dumps(stored))
    return BertFeaturizer.load(folder)


def _weights(spec):
    return BertFeaturizer.open_source(str(spec)).read_weights()


def _our_ids(featurizer, pairs, max_length=512):
    data = featurizer.encode(_dataset(pairs), max_length, None)
    return [[*data.premises[row], *data.hypotheses[row][1:]] for row in range(len(data))]


def _their_inputs(spec, *sides, **options):
    return transformers.AutoTokenizer.from_pretrained(spec, split_special_tokens=True)(*map(list, sides), **options)


def _our_model(spec, pairs):
    """From the encoder's weights to its pooled output for the pairs and for their hypotheses, in a roomy batch."""
    featurizer = _featurizer(spec)
    data, rows = featurizer.encode(_dataset(pairs), 512, None), np.arange(len(pairs))
    sides = [batching.compact(side, rows) for side in (data.premises, data.hypotheses)]
    sides = [batching.pad(side, len(rows) + 2, batching.Shape(side.longest + 5, 512)) for side in sides]
    config = {"model.name": "bert", "model.classifier": (), "model.max_length": 512}
    hidden = featurizer.architecture.hidden_size
    identity = {"layer_0": {"kernel": np.eye(hidden, dtype=np.float32), "bias": np.zeros(hidden, np.float32)}}

    def outputs(encoder):
        variables = {"params": {"encoder": encoder, "classifier": identity}}
        variables["frozen"] = frozen_variables(data.table)["frozen"]["model"]
        model = tiny_model(config, hidden, data.trained_words, data.architecture).bind(variables)
        premise, hypothesis = model.encode_premise(sides[0]), model.encode_hypothesis(sides[1])
        return model.compare(premise, hypothesis)[: len(rows)], model.hypothesis_vector(hypothesis)[: len(rows)]

    return outputs


def _their_outputs(spec, pairs):
    model, sides = transformers.BertModel.from_pretrained(spec), list(zip(*pairs, strict=True))
    inputs = (_their_inputs(spec, *each, padding=True, return_tensors="pt") for each in (sides, sides[1:]))
    return model, tuple(model(**each).pooler_output for each in inputs)


def _assert_same_outputs(spec, pairs):
    ours = jax.jit(_our_model(spec, pairs))(_weights(spec))
    theirs = tuple(each.detach().numpy() for each in _their_outputs(spec, pairs)[1])
    print(f"{spec} differs by up to {np.abs(np.subtract(ours, theirs)).max():.1e}")
    assert_trees_close(ours, theirs, 1e-4)


@pytest.mark.optimized
def test_outputs_and_gradients_match_on_a_padded_batch(checkpoint, copy):
    model, theirs = _their_outputs(checkpoint, AWKWARD)
    theirs[0].square().sum().backward()
    _edit_weights(copy, lambda _: {name: weight.grad for name, weight in model.named_parameters()})

    def loss(weights):
        ours = _our_model(checkpoint, AWKWARD)(weights)
        return (ours[0] ** 2).sum(), ours

    gradients, ours = jax.jit(jax.grad(loss, has_aux=True))(_weights(checkpoint))
    assert_trees_close(ours, tuple(each.detach().numpy() for each in theirs), 1e-5)
    assert_trees_close(gradients, _weights(copy), 1e-5)


def test_a_single_layer_with_other_settings_matches(copy, capsys):
    _edit_json(copy / "config.json", num_hidden_layers=1, hidden_act="relu", layer_norm_eps=0.1)
    _assert_same_outputs(copy, AWKWARD)
    assert "more layers than the 1" in capsys.readouterr().err


def test_each_activation_is_that_of_its_name():
    x = np.linspace(-6, 6, 49, dtype=np.float32)
    theirs = {name: transformers.activations.ACT2FN[name](torch.tensor(x)).numpy() for name in ACTIVATIONS}
    assert_trees_close(jax.jit(lambda x: {name: each(x) for name, each in ACTIVATIONS.items()})(x), theirs, 2e-6)


@pytest.mark.parametrize("whole", [True, False], ids=["tokenizer.json", "vocab.txt"])
@pytest.mark.parametrize("settings", [{}, {"do_lower_case": False}, {"strip_accents": False}], ids=str)
def test_token_ids_match_before_and_after_storing(copy, whole, settings, tmp_path):
    _edit_json(copy / "tokenizer_config.json", **settings)
    if not whole:
        _keep_only_vocab_txt(copy)
        (copy / "added_tokens.json").write_text(json.dumps({"running": len(VOCABULARY)}))
    _featurizer(copy).save(tmp_path / "stored")
    theirs = _their_inputs(copy, *zip(*AWKWARD, strict=True))["input_ids"]
    assert _our_ids(_featurizer(copy), AWKWARD) == _our_ids(BertFeaturizer.load(tmp_path / "stored"), AWKWARD) == theirs


def test_an_early_run_still_gives_canonically_equal_texts_equal_pieces(copy, tmp_path):
    _edit_json(copy / "tokenizer_config.json", do_lower_case=False)
    featurizer, cafe = _early_featurizer(copy, tmp_path / "stored"), VOCABULARY.index("caf\xe9")
    dataset = _dataset([("cafe\u0301", "caf\xe9")])
    new, old = (featurizer.encode(dataset.tokenized_by(version), 9, None) for version in (VERSION, TREEBANK_ONLY))
    assert new.premises[0][1] == new.hypotheses[0][1] == old.hypotheses[0][1] == cafe != old.premises[0][1]


def test_text_is_never_a_special_token_nor_cut_by_the_tokenizer_file(copy):
    cutting = {"direction": "Right", "max_length": 2, "strategy": "LongestFirst", "stride": 0}
    _edit_json(copy / "tokenizer.json", truncation=cutting)
    (ids,) = _our_ids(_featurizer(copy), [("[SEP]", "do\ud83dg")])
    assert [VOCABULARY[index] for index in ids] == ["[CLS]", "[", "s", "##e", "##p", "]", "[SEP]", "dog", "[SEP]"]


@pytest.mark.parametrize(("max_length", "limit"), [(5, "=5 tokens"), (12, "=12 tokens"), (99, "64 positions")])
def test_in_an_early_run_the_hypothesis_loses_ties_in_truncation(checkpoint, max_length, limit, capsys, tmp_path):
    sides = [list(string.ascii_lowercase * 3)[:length] for length in (0, 1, 4, 5, 6, 30, 31, 70)]
    pairs = [(premise, hypothesis) for premise in sides for hypothesis in sides]
    expected, cut, room = [], 0, min(max_length, 64) - 3
    for premise, hypothesis in ([*map(list, pair)] for pair in pairs):
        lengths = len(premise), len(hypothesis)
        while len(premise) + len(hypothesis) > room:
            (premise if len(premise) > len(hypothesis) else hypothesis).pop()
        cut += (len(premise) < lengths[0]) + (len(hypothesis) < lengths[1])
        expected.append([*map(VOCABULARY.index, ["[CLS]", *premise, "[SEP]", *hypothesis, "[SEP]"])])
    featurizer = _early_featurizer(checkpoint, tmp_path)
    assert _our_ids(featurizer, [[*map(" ".join, pair)] for pair in pairs], max_length) == expected
    warning = capsys.readouterr().err
    assert f"cut {cut} of its sentences" in warning
    assert limit in warning


def test_unknown_tokens_are_counted_and_a_useless_length_is_refused(checkpoint, capsys):
    featurizer, dataset = _featurizer(checkpoint), _dataset([("the dog", "the \U0001f600")])
    assert featurizer.encode(dataset, 64, None).coverage == 75
    assert "25.0% of its tokens are [UNK]" in capsys.readouterr().err
    with pytest.raises(UserError, match="max_length=4 tokens cannot hold"):
        featurizer.encode(dataset, 4, None)


def test_names_without_the_prefix_and_with_gamma_and_beta_load(checkpoint, copy):
    def old(name):
        return name.removeprefix("bert.").replace("Norm.weight", "Norm.gamma").replace("Norm.bias", "Norm.beta")

    _edit_weights(copy, lambda weights: {old(name): weight for name, weight in weights.items()})
    assert_trees_close(_weights(copy), _weights(checkpoint), 0)


@pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16], ids=str)
def test_shards_in_half_precision_load_as_float32(checkpoint, copy, dtype):
    (copy / "model.safetensors").unlink()
    transformers.BertModel.from_pretrained(checkpoint).to(dtype).save_pretrained(copy, max_shard_size="4KB")
    assert len(list(copy.glob("*.safetensors"))) > 1
    assert {leaf.dtype.name for leaf in jax.tree.leaves(_weights(copy))} == {"float32"}
    assert_trees_close(_weights(copy), _weights(checkpoint), 0.01)


def _without(part):
    return lambda weights: {name: weight for name, weight in weights.items() if part not in name}


FAULTS = {
    "family is BART.*--predictions": lambda folder: _edit_json(folder / "config.json", model_type="bart"),
    "is 'relative_key'": lambda folder: _edit_json(folder / "config.json", position_embedding_type="relative_key"),
    "hidden_act, mish, is unknown": lambda folder: _edit_json(folder / "config.json", hidden_act="mish"),
    "hidden_size cannot be '12'": lambda folder: _edit_json(folder / "config.json", hidden_size="12"),
    "5 heads do not divide": lambda folder: _edit_json(folder / "config.json", num_attention_heads=5),
    "vocab_size is 9": lambda folder: _edit_json(folder / "config.json", vocab_size=9),
    r"implies \(21, 12\)": lambda folder: _edit_json(folder / "config.json", intermediate_size=21),
    r"Cannot read .*config\.json": lambda folder: (folder / "config.json").unlink(),
    "pickle": lambda folder: (folder / "model.safetensors").rename(folder / "pytorch_model.bin"),
    "safetensors is missing or damaged": lambda folder: os.truncate(folder / "model.safetensors", 9000),
    r"no encoder\.layer\.1\.": lambda folder: _edit_weights(folder, _without("layer.1.")),
    "quantized to I8": lambda folder: _edit_weights(folder, lambda old: {name: old[name].char() for name in old}),
    r"neither tokenizer\.json nor": lambda folder: (folder / "tokenizer.json").unlink(),
    r"tokenizer\.json is missing or damaged": lambda folder: (folder / "tokenizer.json").write_text("{"),
    "has no <s>": lambda folder: _edit_json(folder / "tokenizer_config.json", cls_token="<s>"),
    "is not a folder": shutil.rmtree,
}


@pytest.mark.parametrize("message", FAULTS)
def test_a_checkpoint_that_cannot_be_used_is_refused_when_opened(copy, message):
    FAULTS[message](copy)
    with pytest.raises(UserError, match=rf"model\.pretrained=.*{message}"):
        BertFeaturizer.open_source(str(copy))


def test_the_checksum_is_of_the_contents(checkpoint, copy):
    checksums = [BertFeaturizer.open_source(str(folder)).checksum for folder in (checkpoint, copy)]
    _edit_json(copy / "tokenizer_config.json", do_lower_case=False)
    checksums.append(BertFeaturizer.open_source(str(copy)).checksum)
    _edit_weights(copy, lambda weights: {name: -weight for name, weight in weights.items()})
    assert checksums[0] == checksums[1] != checksums[2] != BertFeaturizer.open_source(str(copy)).checksum


def test_offline_a_name_is_found_in_the_cache_or_the_error_says_what_to_fetch(checkpoint, tmp_path, monkeypatch):
    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_CACHE", str(tmp_path))
    with pytest.raises(AbsentData, match=r"RNLI_OFFLINE.*hf download some/bert"):
        BertFeaturizer.open_source("some/bert")

    repository, commit = tmp_path / "models--some--bert", "a" * 40
    snapshot = shutil.copytree(checkpoint, repository / "snapshots" / commit)
    (repository / "refs").mkdir()
    (repository / "refs" / "main").write_text(commit)
    found = BertFeaturizer.open_source("some/bert")
    assert (found.name, found.checksum) == ("some/bert", BertFeaturizer.open_source(str(checkpoint)).checksum)

    (snapshot / "model.safetensors").unlink()
    with pytest.raises(AbsentData, match="hf download some/bert"):
        BertFeaturizer.open_source("some/bert")


def test_a_failed_download_and_an_impossible_name_are_explained(monkeypatch):
    with pytest.raises(UserError, match="neither a folder nor the name"):
        BertFeaturizer.open_source("no/such/folder")

    def refuse(*_, **__):
        raise ConnectionError("connection refused")

    monkeypatch.setattr("huggingface_hub.snapshot_download", refuse)
    monkeypatch.delenv("RNLI_OFFLINE")
    with pytest.raises(AbsentData, match=r"could not be fetched.*connection refused"):
        BertFeaturizer.open_source("some/bert")


@pytest.mark.parametrize(
    ("error", "message"),
    [
        (errors.GatedRepoError, "gated model. Ask for access at .*/some/bert"),
        (errors.RepositoryNotFoundError, "no such"),
    ],
)
def test_a_gated_model_is_told_from_an_absent_one(monkeypatch, error, message):
    def refuse(*_, **__):
        raise error("refused", response=httpx.Response(401, request=httpx.Request("GET", "http://127.0.0.1")))

    monkeypatch.setattr("huggingface_hub.snapshot_download", refuse)
    monkeypatch.delenv("RNLI_OFFLINE")
    with pytest.raises(UserError, match=message):
        BertFeaturizer.open_source("some/bert")


def test_a_run_starts_from_a_checkpoint_with_no_pooler_and_then_does_without_it(copy, tmp_path, capsys):
    _edit_weights(copy, _without("pooler"))
    data = write_pairs(tmp_path / "pairs.jsonl", [("the dog", "a dog", "neutral"), ("a", "the cafe", "entailment")])
    settings = {"model.name": "bert", "model.pretrained": str(copy), "method.name": "baseline", "data.test": ()}
    schedule = {"train.optimizer": "sgd", "train.learning_rate": 1e-4, "train.epochs": 1}
    config, start = (
        tiny_config(settings | schedule | {"data.train": data, "data.dev": other_pair(tmp_path)}),
        _weights(copy),
    )
    capsys.readouterr()
    results = rnli_jax.train(config, tmp_path / "run")
    assert "has no pooler" in capsys.readouterr().err
    trained = member(StoredRun(tmp_path / "run").read_weights([0])[1])["model"]["encoder"]
    assert_trees_close({name: trained[name] for name in trained.keys() - {"pooler"}}, start, 1e-3)

    shutil.rmtree(copy)
    assert rnli_jax.train(config, tmp_path / "run") == results
    (predicted,) = rnli_jax.load(tmp_path / "run").predict(["new words"], ["unheard of"])
    assert sum(predicted["probabilities"].values()) == pytest.approx(1)


@pytest.fixture(params=[SMALL, BASE])
def published(request, monkeypatch):
    if request.param == BASE and not os.environ.get("RNLI_TEST_BERT_BASE"):
        pytest.skip("RNLI_TEST_BERT_BASE is not set, so its 440 MB are not downloaded")
    monkeypatch.delenv("RNLI_OFFLINE")
    return request.param


@pytest.mark.slow
def test_a_published_checkpoint_matches(published):
    pairs = [*AWKWARD, ("A man inspects the uniform of a figure in some East Asian country.", "The man is sleeping.")]
    assert _our_ids(_featurizer(published), pairs) == _their_inputs(published, *zip(*pairs, strict=True))["input_ids"]
    _assert_same_outputs(published, pairs)


@pytest.mark.slow
@pytest.mark.parametrize("name", ["snli/snli_1.0_dev", "mnli/multinli_1.0_dev_matched"])
def test_token_ids_match_on_real_corpora(published, reference_dir, name):
    text = load_labelled(str(reference_dir / "data" / f"{name}.jsonl.gz")).pairs
    pairs = list(zip(text.premises, text.hypotheses, strict=True))
    theirs = transformers.AutoTokenizer.from_pretrained(published)(list(text.premises), list(text.hypotheses))
    assert _our_ids(_featurizer(published), pairs) == theirs["input_ids"]


def test_a_checkpoint_in_a_bucket_is_the_same_source_and_its_pickle_is_not_fetched(checkpoint, copy, bucket):
    (copy / "pytorch_model.bin").write_bytes(b"large")
    bucket.put_folder("bert", copy)
    source = BertFeaturizer.open_source("gs://bucket/bert/")
    assert (source.name, source.checksum) == ("gs://bucket/bert", BertFeaturizer.open_source(str(checkpoint)).checksum)
    assert "bert/pytorch_model.bin" not in [request.key for request in bucket.requests]
    bucket.remove("bert/model.safetensors")
    with pytest.raises(UserError, match=r"has no model\.safetensors"):
        BertFeaturizer.open_source("gs://bucket/bert")
