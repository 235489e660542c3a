import gzip
import zipfile

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays

from rnli_jax.data import vector_files, vectors
from rnli_jax.data.files import TextFile
from rnli_jax.data.vectors import open_vectors
from rnli_jax.util.errors import UserError

GLOVE = "the 0.5 -1 2e-1\ncafé 4 5 6\n7 7 8 9\n"
seeded = settings(derandomize=True, deadline=None, max_examples=50)


@pytest.fixture(scope="module")
def open_text(tmp_path_factory):
    path = tmp_path_factory.mktemp("vectors") / "vectors.txt"

    def open_text(content):
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        return open_vectors(str(path))

    return open_text


def rows(table, *words):
    return table.lookup(words)[0].tolist()


def test_a_word_is_looked_up_as_typed_then_in_lower_case(open_text):
    matrix, found = open_text("us 1 1\nUS 2 2\nParis 3 3\n").lookup(["US", "Us", "paris", "\ud800", "US"])
    assert matrix.dtype == np.float32
    assert matrix[:, 0].tolist() == [2, 1, 0, 0, 2]
    assert found.tolist() == [True, True, False, False, True]


def test_a_word_is_found_in_whichever_normal_form_the_file_has(open_text):
    table = open_text(b"\xff 9\n" + "\u095bरा 1\ncafe\u0301 2\nn\u0303u 3\n\xf1u 4\n".encode())
    assert rows(table, "ज\u093cरा", "caf\xe9", "Caf\xe9", "\xf1u", "\ufffd") == [[1], [2], [2], [4], [0]]


def test_no_words_give_no_rows(open_text):
    assert open_text(GLOVE).lookup([])[0].shape == open_vectors("random:3").lookup([])[0].shape == (0, 3)


@pytest.mark.parametrize(
    "content",
    [
        "3 3\n" + GLOVE.replace("\n", " \n"),
        "\ufeff" + GLOVE.replace("\n", "\r\n\r\n"),
        GLOVE.replace(" ", "\t"),
        GLOVE.replace(" ", "  ").replace("\n", "\n "),
        GLOVE.replace("0.5", "+0.500").rstrip(),
        GLOVE.encode("utf-16"),
        gzip.compress(GLOVE.encode(), mtime=0),
    ],
    ids=["word2vec", "windows", "tabs", "spaces", "numbers", "utf-16", "gzip"],
)
def test_every_form_of_a_file_gives_the_same_vectors_and_checksum(open_text, content):
    table = open_text(content)
    np.testing.assert_allclose(rows(table, "the", "café", "7"), [[0.5, -1, 0.2], [4, 5, 6], [7, 8, 9]])
    assert (table.dim, table.checksum) == (3, open_text(GLOVE).checksum)


def test_the_checksum_follows_words_and_numbers(open_text):
    assert len({open_text(text).checksum for text in ("a 1 2", "b 1 2", "a 1 3")}) == 3


@pytest.mark.parametrize("dots", [". . .", ".\xa0.\xa0."])
def test_glove_840b_words_with_spaces_leave_the_full_stop_its_own_vector(open_text, dots):
    for text in (f". 1 2\n{dots} 3 4\n", f"{dots} 3 4\n. 1 2\n"):
        assert rows(open_text(text), ".", dots) == [[1, 2], [3, 4]]


def test_a_word_that_is_a_space_does_not_spoil_the_file(open_text):
    assert rows(open_text("a 1 2\n  3 4\nb 5 6\n"), "a", "b") == [[1, 2], [5, 6]]


def test_rows_that_cannot_be_used_are_reported(open_text, capsys):
    assert rows(open_text(b"a 1 2\ncaf\xe9 3 4\na 5 6\n"), "a") == [[1, 2]]
    warnings = capsys.readouterr().err
    assert "repeats a word in 1 of its rows" in warnings
    assert "not UTF-8" in warnings


def test_rows_keep_their_words_across_many_batches(open_text, monkeypatch):
    monkeypatch.setattr(vector_files, "_BATCH_BYTES", 500)
    table = open_text("".join(f"w{i} {i} {-i}\n" for i in range(200)))
    assert rows(table, *(f"w{i}" for i in range(200))) == [[i, -i] for i in range(200)]


@seeded
@given(
    st.lists(st.text(st.characters(exclude_categories=["Z", "C"]), min_size=1), min_size=1, unique=True),
    st.data(),
)
def test_any_words_and_numbers_survive(open_text, words, data):
    finite = st.floats(width=32, allow_nan=False, allow_infinity=False)
    matrix = data.draw(arrays(np.float32, (len(words), 3), elements=finite))
    text = "\n".join(" ".join([word, *map(str, row)]) for word, row in zip(words, matrix, strict=True))
    np.testing.assert_array_equal(open_text(text).lookup(words)[0], matrix)


@settings(seeded, max_examples=300)
@given(content=st.binary() | st.text("a12 .-e_\t\n", max_size=30).map(str.encode))
def test_any_file_gives_finite_vectors_or_a_message_that_names_it(tmp_path_factory, content):
    path = tmp_path_factory.getbasetemp() / "fuzzed"
    path.write_bytes(content)
    try:
        outcome = [np.isfinite(matrix).all() for _, matrix in vector_files.read_vectors(TextFile(path))]
    except UserError as error:
        outcome = [str(path) in str(error)]
    assert outcome == [True]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("", "holds no vectors"),
        ("0 3\n", "holds no vectors"),
        ("just words\n", "line 1: it is not a word followed by numbers"),
        (GLOVE + "cut 1 2", "line 4: expected a word and 3 numbers, but found 3 fields"),
        (GLOVE + "long 1 2 3 4", "line 4: expected a word and 3 numbers, but found 5 fields"),
        ("3 4\n" + GLOVE, "line 2: expected a word and 4 numbers"),
        ("4 3\n" + GLOVE, "has 3 vectors, but its header says 4"),
        (GLOVE + "bad 1 0,5 3", "line 4: '0,5' is not a finite number"),
        (GLOVE + "bad 1 nan 3", "line 4: 'nan' is not a finite number"),
        (GLOVE + "bad 1 1e39 3", "line 4: '1e39' is not a finite number"),
        (b"\xba\x16\x4f\x2f\x0c\0\0\0" * 4, "line 1: this is binary data.*fastText"),
        (b"1 3\nthe " + np.float32([0.5, -1, 0.2]).tobytes()[:-1], "cut short"),
        (b"1 3\nthe " + np.float32([0.5, np.nan, 1]).tobytes(), "3 finite binary numbers"),
        (b"2 3\nthe " + np.float32([0.5, -1, 0.2]).tobytes(), "has 1 vectors, but its header says 2"),
        ("3 2\n" + GLOVE, "line 2: expected a word and 2 numbers, but found 4 fields"),
        ("version https://git-lfs.github.com/spec/v1\n", "Git LFS pointer.*git lfs pull"),
        (gzip.compress(GLOVE.encode(), mtime=0)[:-4], "cut short"),
    ],
)
def test_a_fault_is_named_with_its_line(open_text, content, message):
    with pytest.raises(UserError, match=message):
        open_text(content)


def test_a_header_lets_a_phrase_end_in_a_number(open_text):
    assert rows(open_text("3 2\na 1 2\nroute 66 3 4\nb 5 6\n"), "route 66", "b") == [[3, 4], [5, 6]]


@pytest.mark.parametrize("row_end", [b"", b"\n"])
@pytest.mark.parametrize("batch_bytes", [50, 1 << 20])
def test_binary_word2vec_gives_the_same_vectors_as_its_text(open_text, monkeypatch, row_end, batch_bytes):
    monkeypatch.setattr(vector_files, "_BATCH_BYTES", batch_bytes)
    matrix = np.random.default_rng(batch_bytes).standard_normal((200, 5)).astype("<f4")
    table = {f"café{index}": row for index, row in enumerate(matrix)}
    binary = open_text(b"200 5\n" + b"".join(f"{w} ".encode() + row.tobytes() + row_end for w, row in table.items()))
    assert rows(binary, *table) == matrix.tolist()
    text = "".join(f"{word} {' '.join(map(str, row.tolist()))}\n" for word, row in table.items())
    assert binary.checksum == open_text(text).checksum


def test_a_file_is_parsed_once_and_named_by_its_absolute_path(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "v.txt").write_bytes(GLOVE.encode())
    first = open_vectors("v.txt")
    monkeypatch.delattr(vectors, "read_vectors")
    again = open_vectors(first.name)
    assert (again.name, again.checksum) == (str(tmp_path / "v.txt"), first.checksum)
    assert rows(again, "7") == [[7, 8, 9]]


def test_open_vectors_outlive_their_cache_entry(open_text):
    old, new = open_text("a 1 2"), open_text("a 3 4")
    assert (rows(old, "a"), rows(new, "a")) == ([[1, 2]], [[3, 4]])


def test_glove_is_found_by_name_in_the_data_folder(tmp_path, monkeypatch):
    monkeypatch.setenv("RNLI_DATA_DIR", str(tmp_path))
    with pytest.raises(UserError, match=r"glove\.840B\.300d\.zip is missing.*/vectors"):
        open_vectors("glove.840B.300d")
    (tmp_path / "vectors").mkdir()
    with zipfile.ZipFile(tmp_path / "vectors/glove.840B.300d.zip", "w") as archive:
        archive.writestr("glove.840B.300d.txt", GLOVE)
    table = open_vectors("glove.840B.300d")
    assert (table.name, rows(table, "7")) == ("glove.840B.300d", [[7, 8, 9]])


def test_random_vectors_are_standard_normal_and_depend_only_on_the_word():
    table = open_vectors("random:50")
    matrix, found = table.lookup([f"w{i}" for i in range(400)])
    assert found.all()
    assert (matrix.mean(), matrix.std()) == pytest.approx((0, 1), abs=0.03)
    assert rows(table, "w7") == [matrix[7].tolist()]


def test_random_vectors_never_change():
    np.testing.assert_allclose(rows(open_vectors("random:3"), "cat"), [[0.506294, -1.005986, 0.423895]], atol=1e-6)


@pytest.mark.parametrize("spec", ["random:", "random:0", "random:-3", "random:x", "random:99999999", "glove", ""])
def test_a_bad_spec_is_explained(spec):
    with pytest.raises(UserError, match=r"random:(300|DIM)"):
        open_vectors(spec)


def test_real_vectors_are_read(reference_dir):
    table = open_vectors(str(reference_dir / "data/vectors/vectors.300d.txt.gz"))
    matrix, found = table.lookup(["N'T", "woman"])
    assert (table.dim, found.all()) == (300, True)
    np.testing.assert_allclose(matrix[0, :3], [-0.13, 0.278, -0.242], rtol=1e-6)


def test_absent_published_vectors_name_the_key_that_chooses_others(monkeypatch, tmp_path):
    monkeypatch.setenv("RNLI_DATA_DIR", str(tmp_path))
    with pytest.raises(UserError, match=r"glove\.840B\.300d\.zip is missing.*data\.vectors can name"):
        open_vectors("glove.840B.300d")
