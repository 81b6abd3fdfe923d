import csv
import math

import pytest

from marl.reports import formats
from marl.reports.statistics import Estimate
from tests.reports.support import NASTY

TABLE = formats.Table(
    "t",
    "Title",
    "Caption.",
    ["Task", "Final"],
    [[NASTY, Estimate(-28.04, -30, -26.08)], ["[a](b)\n", Estimate(0.5)]],
)


@pytest.mark.parametrize(
    ("cell", "text"),
    [
        (Estimate(0.91234, 0.8, 0.99), "0.912 [0.800, 0.990]"),
        (Estimate(500.0, 500.0, 500.0), "500.0 [500.0, 500.0]"),
        (Estimate(-0.0001, -2, 2), "0.00 [−2.00, 2.00]"),
        (0.000123, "0.0001230"),
        (Estimate(math.nan), "–"),
        (1_000_000, "1,000,000"),
    ],
)
def test_numbers_read_well(cell, text):
    assert formats.text(cell) == text


def test_csv_keeps_numbers_and_disarms_formulas():
    assert list(csv.reader(TABLE.to_csv().splitlines(keepends=True))) == [
        ["task", "final", "final_low", "final_high"],
        [f"'{NASTY}", "-28.04", "-30", "-26.08"],
        ["[a](b)\n", "0.5", "", ""],
    ]


def test_markdown_keeps_names_as_text():
    assert TABLE.to_markdown().splitlines()[2:4] == [
        r"| =1+1 &lt;b&gt;&amp;\_50%\$x^\$\|# | −28.0 [−30.0, −26.1] |",
        r"| [a\](b) | 0.500 |",
    ]


def test_latex_keeps_names_as_text():
    assert TABLE.to_latex().splitlines()[6:8] == [
        r"=1+1 \textless{}b\textgreater{}\&\_50\%\$x\textasciicircum{}\$\textbar{}\# & "
        r"$-$28.0 {[}$-$30.0, $-$26.1] \\",
        r"{[}a](b) & 0.500 \\",
    ]


def test_a_heading_is_text_too():
    table = formats.Table("t", "", "", ["=λ--Δ"], [["x"]])
    assert table.to_csv().startswith("'=λ--")
    assert r"=$\lambda$-{}-$\Delta$ \\" in table.to_latex()
