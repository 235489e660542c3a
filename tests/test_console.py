from rnli_jax.util import console


def test_in_a_log_bars_and_notes_each_get_whole_lines(capsys, monkeypatch):
    with console.progress("quick", 10, "step"):
        console.note("a note draws no bar")
    monkeypatch.setattr(console, "_SECONDS_BETWEEN_LOGGED_BARS", 0)
    with console.progress("slow", 10, "step") as bar:
        bar.update(5)
        console.warn("careful")
    first, *_, drawn, last = capsys.readouterr().err.split("\n")[:-1]
    assert (first, last) == ("a note draws no bar", "warning: careful")
    assert drawn.startswith("slow:  50%")
    assert "step/s" in drawn
