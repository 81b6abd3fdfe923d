"""Embedding tables in CSV files."""

import numpy as np
import pytest

from marl import InputError
from marl.config.embeddings import read_embeddings

TABLE = [[0, 0], [0.5, -1.25], [0.002, 3]]
PLAIN = "1,0.5,-1.25\n2,2e-3,3\n"


@pytest.fixture
def read(tmp_path):
    def read(content):
        (tmp_path / "t.csv").write_bytes(content if isinstance(content, bytes) else content.encode())
        return read_embeddings(tmp_path / "t.csv", 2)

    return read


@pytest.mark.parametrize(
    "content",
    [
        PLAIN,
        "\ufeff" + PLAIN,
        "id,x,y\r2,.002,3.\r1,+0.5,\u22121.25",
        "Vectors, May\n2024\n\nid,x,y\n" + PLAIN,
        "\ufeffsep=;\r\nGröße;;\r\nid;x;y\r\n1;0,5;-1,25\r\n;;\r\n\r\n2;2,0E-03;3\r\n;;\r\n",
        "Größe;;\n1;0.5;-1.25\n2;0.002;3\n".encode("cp1252"),
        "1\t0,5\t-1,25\r\n2\t0,002\t3\r\n".encode("utf-16"),
        '"1", "0,5", "-1,25"\n"2", "0,002", "3"\n',
        ",,,,\n,id,x,y,\n, 1 , 0.5 ,-1.25,\n,2,0.002,3,\n",
        ",0,1\n0,0.0,0.0\n" + PLAIN,
        "1.0e+00,5.0e-01,-1.25e+00\n2.0e+00,2.0e-03,3.0e+00\n",
        PLAIN + "3,7,7\n",
        ",id,x,y\n0,2,0.002,3\n1,1,0.5,-1.25\n",
        '"","id","x","y"\n"1",2,0.002,3\n"2",1,0.5,-1.25\n',
        ",Unnamed: 0,item_id,0,1\n0,0,2,0.002,3\n1,1,1,0.5,-1.25\n",
        ",x,y\n" + PLAIN,
    ],
)
def test_files_are_read_as_programs_and_spreadsheets_save_them(read, content):
    np.testing.assert_array_equal(read(content), np.float32(TABLE), strict=True)


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("\n\n", "is empty"),
        ("id,x\nsport,0.5\n", "up to row 2, 'sport,0.5'"),
        ("1 0.5\n2 0.5\n", "separated by commas, semicolons or tabs"),
        ("id,x,y\n\n1,0.5,1\n2,0.5\n", "row 4 has 2 columns, and row 3 has 3"),
        ("1,0.5,n/a\n2,1,1\n", "row 1, column 3: 'n/a' is not a number"),
        ("1,1,1\n2,nan,1\n", "row 2, column 2: 'nan' is not a number"),
        ("1,1,1\n2,,1\n", "row 2, column 2: the cell is empty"),
        ("1;1\n2;1.234,5\n", "row 2, column 2: '1.234,5' is not a number"),
        ("1;0,5\n2;1.234\n", "row 2 has a decimal point and row 1 a decimal comma"),
        ("1,1\n2,1e39\n", "row 2, column 2: 1e39 is too large"),
        (PLAIN + "Total,1,1\n", "row 3, column 1: 'Total' is not a number"),
        ("0.5,1\n0.25,1\n", "row 1 starts with 0.5, which is not an id"),
        (PLAIN + "-1,1,1\n", "row 3 starts with -1"),
        (PLAIN + "1,1,1\n", "row 3 repeats the id 1 of row 1"),
        ("0,1,2\n" + PLAIN, "row 1 gives values to id 0"),
        ("1,0.5\n3,0.5\n", "lack the id 2, and the env's ids run up to 2"),
        ('"","item","x"\n"1",2,0.5\n"2",1,0.25\n', "could start with a row number"),
        ('"id","x"\n"1",2,0.5\n"2",1,0.25\n', "could start with a row number"),
        (",id\n0,1\n1,2\n", "row 2 has no values"),
        ("l,0.5\n2,0.5\n", "lack the id 1"),
        (b"PK\x03\x04\x14\x00", "Save the sheet as CSV"),
        pytest.param('1,1\n2,"' + "1\n" * 70_000, "row 2 is not CSV.*unclosed quote", id="quote"),
    ],
)
def test_bad_files_are_refused_with_row_and_cause(read, content, message):
    with pytest.raises(InputError, match=rf"t\.csv: .*{message}"):
        read(content)
