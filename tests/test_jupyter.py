"""In a real Jupyter kernel, on loopback."""

import re

import pytest

from tests.support import ROOT, saved_steps

pytestmark = pytest.mark.slow

_PATIENCE = 300  # seconds


@pytest.fixture(autouse=True)
def _own_folders(tmp_path, monkeypatch):
    for name in ("IPYTHONDIR", "JUPYTER_CONFIG_DIR", "JUPYTER_DATA_DIR", "JUPYTER_RUNTIME_DIR"):
        monkeypatch.setenv(name, str(tmp_path / "jupyter"))


@pytest.fixture
def run_cell():
    """Gives a cell's text and the name of its error. It is interrupted once its text matches `until`."""
    from jupyter_client.manager import start_new_kernel

    manager, client = start_new_kernel(_PATIENCE, cwd=ROOT)

    def run(code, until=None):
        text = ""

        def gather(message):
            nonlocal text, until
            text += message["content"].get("text", "")
            if until and re.search(until, text):
                until = manager.interrupt_kernel()

        reply = client.execute_interactive(code, output_hook=gather, timeout=_PATIENCE)
        return text, reply["content"].get("ename")

    yield run
    client.stop_channels()
    manager.shutdown_kernel(now=True)


def as_shown(text):
    """The lines of a cell's output, in which a carriage return goes back to overwrite its line."""
    lines = []
    for line in text.split("\n"):
        shown = ""
        for piece in line.split("\r"):
            shown = piece + shown[len(piece) :]
        lines.append(shown.rstrip())
    return lines


def test_a_bar_keeps_to_one_line_and_an_interrupt_saves(run_cell, tmp_path):
    endless = {"model.name": "bag", "train.epochs": 10**6, "train.dev_epochs": 10**6, "train.checkpoint_steps": 0}
    setup = f"import rnli_jax; from tests.support import tiny_config; config = tiny_config({endless})"
    assert run_cell(f"{setup}; workdir = {str(tmp_path / 'run')!r}") == ("", None)

    step = None
    for _ in range(2):
        text, error = run_cell("rnli_jax.train(config, workdir)", until=r"(?s)(\repoch [^\r]*step/s.*){3}")
        assert error == "KeyboardInterrupt"
        assert step is None or f"resuming from step {step}\n" in text
        step = saved_steps(tmp_path / "run")[-1]
        lines = as_shown(text)
        assert f"saved step {step}; run the same command to resume" in lines
        assert len(lines) < 10
        assert "\x1b" not in text
        assert sum("step/s" in line for line in lines) <= 1

    text, error = run_cell("print(len(rnli_jax.load(workdir).predict([{'premise': 'a', 'hypothesis': 'b'}])))")
    assert (as_shown(text).count("1"), error) == (1, None)

    nested = """if True:
        import time
        from rnli_jax.util import console
        with console.progress("outer", 2, "step") as outer, console.progress("inner", 2, "step") as inner:
            time.sleep(1.1)
            outer.update(), inner.update(), console.note("short")
    """
    text, error = run_cell(nested)
    assert "inner:  50%" in text
    assert (as_shown(text), error) == (["short", ""], None)


def test_the_example_notebook(tmp_path):
    import nbclient
    import nbformat

    notebook = nbformat.read(ROOT / "examples/quickstart.ipynb", as_version=4)
    nbformat.validate(notebook)
    assert not any(cell.get("outputs") for cell in notebook.cells)
    check = "print(audit['verdict'], scores.loc['poe', 'test'] - scores.loc['baseline', 'test'])"
    notebook.cells.append(nbformat.v4.new_code_cell(check))
    nbclient.execute(notebook, cwd=tmp_path, timeout=_PATIENCE)
    verdict, gain = notebook.cells[-1].outputs[0].text.split()
    assert (verdict, float(gain) > 10) == ("biased", True)
    assert (tmp_path / "runs/quickstart/report.html").exists()
