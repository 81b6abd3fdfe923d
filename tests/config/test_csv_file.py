"""Named columns of CSV files."""

import pytest

from marl import InputError
from marl.config.csv_file import read_columns

HEADER = "method,step,value\n"
PLAIN = HEADER + "Ünal,1000,0.5\nB,2000,1.25\n"


@pytest.fixture
def read(tmp_path):
    def read(content):
        (tmp_path / "t.csv").write_bytes(content if isinstance(content, bytes) else content.encode())
        return read_columns(tmp_path / "t.csv", {"method": str, "step": int, "value": float})

    return read


@pytest.mark.parametrize(
    "content",
    [
        PLAIN,
        PLAIN.encode("cp1252"),
        PLAIN.replace("Ü", "U\u0308"),
        PLAIN.replace(",", "\t").encode("utf-16"),
        "\ufeffsep=;\r\nMay, 1;;\r\n\r\nValue;Step;Method\r\n0,5;1,0E+03;Ünal\r\n;;\r\n1,250;2000;B\r\n",
        ",method,note,step,value\n0,Ünal,,1000.0,50%\n1,B,late,2e3,125 %\n",
        HEADER + 'Ünal,"1,000",0.5\nB,"2,000",1.25',
        "method;step;value\nÜnal;1.000;0,5\nB;2 000;1,25",
        HEADER + "Ünal,1000,0.5\n" + HEADER + "B,2000,1.25",
    ],
)
def test_columns_are_found_by_name_however_the_file_was_saved(read, content):
    assert [values for _, values in read(content)] == [
        {"method": "Ünal", "step": 1000, "value": 0.5},
        {"method": "B", "step": 2000, "value": 1.25},
    ]


def test_rows_are_numbered_as_in_a_spreadsheet(read):
    assert read("Title\n\n" + HEADER + "\nA,1,1.250") == [(5, {"method": "A", "step": 1, "value": 1.25})]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("method,steps,value\nA,1,1", "no row names all of the columns method, step, value"),
        ("method,step,value,Step\nA,1,1,1", "'step' twice"),
        (HEADER + "A,1,0,5", "row 2 has 4 columns"),
        (HEADER + "A,1", "row 2, column 3: the cell is empty"),
        (HEADER + "A,1.5,1", "1.5 is not a plain whole number"),
        (HEADER + "A,500.000,1\nA,1000.000,2", "row 2, column 2: 500.000 could be a decimal or a grouped"),
        (HEADER + 'A,1,950\nA,2,"1,250"', "row 3, column 3: 1,250 could be a decimal or a grouped number"),
        ("method;step;value\nA;1;1.250", "1.250 could be a decimal or a grouped number"),
        (HEADER + "A,1,1e999", "too large"),
        (b"method,step,value\n\x81,1,1", "unknown encoding"),
    ],
)
def test_what_is_ambiguous_is_refused_with_row_and_cause(read, content, message):
    with pytest.raises(InputError, match=rf"t\.csv: .*{message}"):
        read(content)
