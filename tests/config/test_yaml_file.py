import pytest
from hypothesis import given
from hypothesis import strategies as st

from marl import InputError
from marl.config import yaml_file

TEXT = "# naïve\nalgo: qmix\nlr: 5e-4\nepsilon:\n  steps: 1e6\n"
VALUES = {"algo": "qmix", "lr": 0.0005, "epsilon": {"steps": 1_000_000}}


@pytest.fixture
def read(tmp_path):
    def read(data):
        (tmp_path / "c.yaml").write_bytes(data.encode() if isinstance(data, str) else data)
        return yaml_file.read_mapping(tmp_path / "c.yaml").values

    return read


@pytest.mark.parametrize(
    "data",
    [
        *(
            TEXT.encode(encoding)
            for encoding in ("utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32", "cp1252")
        ),
        TEXT.replace("\n", "\r\n"),
        TEXT.replace("\n", "\r"),
        TEXT.replace("\n", "\n \t\n"),
        TEXT.replace("qmix", "qmix\u00a0# a comment"),
        TEXT.replace("\n", "\t\n"),
        TEXT.replace(": ", ":\t"),
        TEXT.replace(": ", ":\u00a0"),
        TEXT.replace("qmix", "qmix\t# a comment"),
        TEXT.replace("\n", "\n\t\n \u00a0\n\t# a comment\n"),
        TEXT.replace("\n", "\u00a0\n") + "\x1a",
        f"---\n{TEXT}...\n",
        '{"algo": "qmix", "lr": 5e-04, "epsilon": {"steps": 1000000}}',
    ],
)
def test_files_read_the_same_however_they_were_saved(read, data):
    assert read(data) == VALUES


@pytest.mark.parametrize(
    ("text", "value"),
    [
        ("5e-4", 0.0005),
        ("1e6", 1_000_000),
        ("2.5E5", 250_000),
        ("1_000_000", 1_000_000),
        ("1.0", 1.0),
        ("-.5", -0.5),
        ("false", False),
        ("Off", False),
        ("None", None),
        ("none", "none"),
        ("1:30", "1:30"),
        ("2026-13-45", "2026-13-45"),
        ("'010'", "010"),
        ("[1e2, a]", [100, "a"]),
        ("0x1F", 31),
        ("8x8", "8x8"),
        ("#ff0000", "#ff0000"),
        ("room #2", "room #2"),
        ("a:b  c", "a:b  c"),
        ("..A\n#.#", "..A\n#.#"),
        ("''", ""),
        ("", None),
    ],
)
def test_scalars_mean_what_people_mean(text, value):
    found = yaml_file.read_value(text, "here")
    assert found == value
    assert type(found) is type(value)


@pytest.mark.parametrize(
    ("text", "line", "cause"),
    [
        ("a: 1\nb: 2\na: 3", 3, "given twice"),
        ("a: 1\nseed: 010", 2, "octal"),
        ("gamma: 0,99", 1, "decimal"),
        ("steps: 1,000", 1, "grouped"),
        ("a:\n\tb: 1", 2, "tab"),
        ("a:\n\u00a0\u00a0b: 1", 2, "no-break space"),
        ("a: 1\ncolour: #ff0000", 2, "quotes"),
        ("a: 1\n b: 2", 2, "indentation"),
        ("a:1", 1, "space after"),
        ("a: 1\n---\nb: 2", 3, "second document"),
        ("a: !!python/object/apply:os.getcwd []", 1, "tags"),
        ("a: “qmix”", 1, "curly"),
        ("```yaml\na: 1\n```", 1, "Markdown"),
        (b"a: 1\n\x00\x01", 2, "not text"),
        ("a: " + "[" * 50, 1, "20 deep"),
        pytest.param("a: " + "[" * 500_000, 1, "nest", id="bottomless"),
        ("a: &a [*a]", 1, "holds itself"),
    ],
)
def test_what_is_ambiguous_is_refused_with_file_line_and_cause(read, text, line, cause):
    with pytest.raises(InputError, match=rf"c\.yaml, line {line}: .*{cause}"):
        read(text)


@pytest.mark.parametrize(
    ("text", "value"),
    [
        ("|\n  #.#\n   #\t# \n  a:   b\n\t", "#.#\n #\t# \na:   b\n"),
        ("|-\n  x:\u00a0a\n  x\t\n  \t\n  y", "x:\u00a0a\nx\t\n\t\ny"),
        ("'a:\t\u00a0b\t# c'", "a:\t\u00a0b\t# c"),
        ('"one\n  # two"', "one # two"),
        ("a\u00a0b\u00a0", "a\u00a0b"),
    ],
)
def test_the_inside_of_a_scalar_is_left_as_written(read, text, value):
    assert read(f"é😀:\t1\nkey: {text}\nlast: 2") == {"é😀": 1, "key": value, "last": 2}


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "cp1252"])
@pytest.mark.parametrize("text", ["café", "±", "µ × 2°", "€"])
def test_short_text_keeps_its_letters_and_signs(read, encoding, text):
    assert read(f"# coding: cp1252\na: {text}\n".encode(encoding)) == {"a": text}


def test_only_keys_inside_an_argument_are_numbers(read):
    text = "obs: {parts: {0: 1}}\nenv_args: {7: 1, costs: {0: a, '1': b, 0.5: c, 1_0: d, on: e}}"
    costs = {0: "a", "1": "b", 0.5: "c", "1_0": "d", "on": "e"}
    assert read(text) == {"obs": {"parts": {"0": 1}}, "env_args": {"7": 1, "costs": costs}}


def test_size_has_limits_that_count_expanded_aliases(read):
    lines = ["a0: &a0 [1]"] + [f"a{i}: &a{i} [{', '.join([f'*a{i - 1}'] * 9)}]" for i in range(1, 12)]
    with pytest.raises(InputError, match="100,000 values"):
        read("\n".join(lines))
    with pytest.raises(InputError, match="1,000,000 bytes"):
        read("#" * 1_000_001)


def test_aliases_and_merges_work(read):
    assert read("a: &x {p: 1, q: 2}\nb:\n  <<: *x\n  q: 3")["b"] == {"p": 1, "q": 3}


@given(
    st.recursive(
        st.none()
        | st.booleans()
        | st.integers()
        | st.floats(allow_nan=False)
        | st.text("0159e.,-_ :#nulyéx\n\t\u00a0\x85", max_size=6),
        lambda inner: (
            st.lists(inner, max_size=3) | st.dictionaries(st.text("ab", min_size=1), inner, max_size=3)
        ),
    )
)
def test_what_is_written_reads_back(value):
    assert yaml_file.read_value(yaml_file.dump({"key": value}), "here") == {"key": value}
