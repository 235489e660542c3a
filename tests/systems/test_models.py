"""`evaluate --model` and `predict --model`."""

import json
import shutil
from pathlib import Path

import numpy as np
import pytest
import torch
import transformers

import rnli_jax
from rnli_jax.data.sources import load_dataset
from rnli_jax.evaluation.pretrained import PretrainedClassifier
from rnli_jax.main import main
from tests.support import read_rows, write_pairs

CLASSES = ("contradiction", "entailment", "neutral")
WORDS = ["[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]", *"abcdefgh"]
_RNG = np.random.default_rng(0)
PAIRS = [(*(" ".join(_RNG.choice(WORDS[5:], 4)) for _ in "ph"), CLASSES[index % 3]) for index in range(24)]


@pytest.fixture(scope="module")
def peer(tmp_path_factory):
    """A tiny checkpoint's folder, and its probabilities for `PAIRS` in `transformers`."""
    folder = tmp_path_factory.mktemp("checkpoint")
    sizes = {"hidden_size": 8, "num_attention_heads": 2, "intermediate_size": 8, "num_hidden_layers": 1}
    config = transformers.BertConfig(vocab_size=len(WORDS), id2label=dict(enumerate(CLASSES)), **sizes)
    torch.manual_seed(0)
    model = transformers.BertForSequenceClassification(config).eval()
    for name, weight in model.named_parameters():
        torch.nn.init.normal_(weight, std=0 if name.endswith("bias") else 1)
    tokenizer = transformers.BertTokenizer({word: index for index, word in enumerate(WORDS)})
    for part in (model, tokenizer):
        part.save_pretrained(folder)
    premises, hypotheses, _ = map(list, zip(*PAIRS, strict=True))
    return folder, model(**tokenizer(premises, hypotheses, return_tensors="pt")).logits.softmax(-1).detach().numpy()


@pytest.fixture
def scored(peer, tmp_path, monkeypatch):
    """The names of the sets that any checkpoint is run on. The checkpoint is `./tiny`, and the data `all.jsonl`."""
    monkeypatch.chdir(tmp_path)
    shutil.copytree(peer[0], "tiny")
    write_pairs(tmp_path / "all.jsonl", PAIRS)
    write_pairs(tmp_path / "rest.jsonl", PAIRS[::-1])
    names, run = [], PretrainedClassifier.logits_and_cut

    def recorded(model, dataset):
        if dataset.name == "interrupt.jsonl":
            raise KeyboardInterrupt
        names.append(dataset.name)
        return run(model, dataset)

    monkeypatch.setattr(PretrainedClassifier, "logits_and_cut", recorded)
    return names


def test_predictions_match_transformers_and_score_as_the_model_does(peer, scored, capsys):
    assert main(["predict", "--model", "tiny", "--data", "all.jsonl", "--json"]) == 0
    Path("said.jsonl").write_text(said := capsys.readouterr().out)
    shares = [[json.loads(line)["probabilities"][name] for name in CLASSES] for line in said.splitlines()]
    np.testing.assert_allclose(shares, peer[1], atol=1e-4)
    best = peer[1].argmax(axis=1)
    assert len(set(best)) > 1
    assert main(["predict", "--model=tiny", "--premise", PAIRS[0][0], "--hypothesis", PAIRS[0][1]]) == 0
    assert capsys.readouterr().out.startswith(CLASSES[best[0]])
    assert main(["predict", "--model", "tiny", "--data", "all.jsonl", "--to", "rows.jsonl"]) == 0
    rows = map(json.loads, Path("rows.jsonl").read_text().splitlines())
    assert [[row[f"p_{name}"] for name in CLASSES] for row in rows] == shares

    assert main(["evaluate", "--predictions", "said.jsonl", "--model", "tiny", "--data", "all.jsonl", "--json"]) == 0
    results = json.loads(capsys.readouterr().out)
    accuracy = pytest.approx(100 * np.mean(best == np.arange(len(PAIRS)) % 3))
    assert [(row["member"]["system"], row["accuracy"]) for row in results["rows"]] == [
        ("said", accuracy),
        ("tiny", accuracy),
    ]
    assert [(each["baseline"], each["points"]) for each in results["comparisons"]] == [("said", 0)]


def test_finished_sets_outlive_an_interruption_and_are_not_scored_again(scored, tmp_path):
    write_pairs(tmp_path / "interrupt.jsonl", PAIRS[:6])
    assert (
        main(["evaluate", "--model", "tiny", "--data", "all.jsonl", "--data", "interrupt.jsonl", "--workdir", "out"])
        == 130
    )
    assert [row["data"] for row in read_rows(tmp_path / "out")] == ["all.jsonl"]
    results = rnli_jax.evaluate("out", model="tiny", data=["all.jsonl", "rest.jsonl"])
    assert scored == ["all.jsonl", "rest.jsonl"]
    assert results["rows"] == read_rows(tmp_path / "out")

    for path in (tmp_path / "out/systems").glob("*/logits/*"):
        path.write_bytes(b"damaged")
    assert rnli_jax.evaluate("out", model="tiny", data=["all.jsonl", "rest.jsonl"]) == results
    assert len(scored) == 4


def test_a_changed_checkpoint_is_another_system(scored, tmp_path):
    rnli_jax.evaluate("out", model="tiny", data="all.jsonl")
    config = json.loads(Path("tiny/config.json").read_text())
    Path("tiny/config.json").write_text(json.dumps(config | {"id2label": dict(enumerate(CLASSES[::-1]))}))
    rnli_jax.evaluate("out", model="tiny", data="all.jsonl")
    assert len(scored) == len({row["member"]["system"] for row in read_rows(tmp_path / "out")}) == 2


def test_without_data_the_sets_at_hand_are_scored(scored, tmp_path, monkeypatch, capsys):
    monkeypatch.setenv("RNLI_DATA_DIR", str(tmp_path / "corpora"))
    monkeypatch.setenv("RNLI_CACHE_DIR", str(tmp_path / "cache"))
    assert main(["evaluate", "--model=tiny"]) == 2
    assert "No test set is on this machine" in capsys.readouterr().err
    for name in ("snli/test", "snli/train", "scitail/test"):
        (tmp_path / "corpora" / name).parent.mkdir(parents=True, exist_ok=True)
        write_pairs(tmp_path / f"corpora/{name}.jsonl", PAIRS)
    assert main(["evaluate", "--model=tiny"]) == 0
    assert scored == ["snli:test", "scitail:test"]
    assert "hans:test" in capsys.readouterr().err.partition("Not on this machine")[2]


@pytest.mark.parametrize(
    ("more", "named"),
    [
        ("--model unnamed", ":labels="),
        ("--data absent.jsonl", "no such file"),
        ("--data own.jsonl", "has the labels"),
        ("--predictions short.txt", "has 1 row"),
    ],
)
def test_everything_is_checked_before_anything_is_scored(scored, tmp_path, capsys, more, named):
    config = json.loads(Path(shutil.copytree("tiny", "unnamed"), "config.json").read_text())
    names = {"id2label": {index: f"LABEL_{index}" for index in range(3)}, "label2id": None}
    Path("unnamed/config.json").write_text(json.dumps(config | names))
    write_pairs(tmp_path / "own.jsonl", [("a", "b", "same"), ("a", "c", "different")])
    Path("short.txt").write_text("neutral")
    assert main(f"evaluate --model tiny --data all.jsonl --workdir out {more}".split()) == 2
    assert named in capsys.readouterr().err
    assert not scored
    assert not Path("out").exists()


@pytest.mark.slow
@pytest.mark.parametrize(("name", "accuracy"), [("nli-MiniLM2-L6-H768", 86.17), ("nli-deberta-v3-xsmall", 87.17)])
def test_a_published_checkpoint_scores_as_in_transformers(reference_dir, tmp_path, monkeypatch, capsys, name, accuracy):
    pairs = load_dataset(str(reference_dir / "data/mnli/multinli_1.0_dev_mismatched.jsonl.gz")).pairs
    first = list(zip(pairs.premises, pairs.hypotheses, pairs.written_labels, strict=True))[:600]
    monkeypatch.delenv("RNLI_OFFLINE")
    data = write_pairs(tmp_path / "first.jsonl", first)
    assert main(["evaluate", f"--model=cross-encoder/{name}", f"--data={data}", "--json"]) == 0
    (row,) = json.loads(capsys.readouterr().out)["rows"]
    assert round(row["accuracy"], 2) == accuracy


def test_a_checkpoint_is_scored_on_the_very_pairs_of_a_run_or_on_a_sample(scored, finished_run):
    own = {row["data"]: row["fingerprint"] for row in read_rows(finished_run) if "test" in row["roles"]}
    rows = rnli_jax.evaluate(model="./tiny", data=str(finished_run))["rows"]
    assert {row["data"]: row["fingerprint"] for row in rows} == own
    (row,) = rnli_jax.evaluate(model="./tiny", data="all.jsonl", sample=10)["rows"]
    assert (row["data"], row["n"]) == ("all.jsonl#sample", 10)
