import html
import json
import os
import re
import shutil
import subprocess
import sys

import pytest
from PIL import Image

import marl
from marl import InputError
from marl.reports import tables
from marl.reports.arrangement import arrange
from marl.reports.sources import read_sources
from tests.reports.support import NASTY, labels_in, make_plan, make_run, tasks_in

pytestmark = pytest.mark.xdist_group("report")

_WITHOUT_TENSORFLOW = "import sys; sys.modules['tensorflow'] = None; from marl.cli import main; main()"


def command(*arguments):
    line = [sys.executable, "-c", _WITHOUT_TENSORFLOW, "report", *map(str, arguments)]
    return subprocess.run(line, capture_output=True, text=True, encoding="utf-8")


def contents(folder):
    return {p.relative_to(folder).as_posix(): p.read_bytes() for p in folder.rglob("*") if p.is_file()}


@pytest.fixture(scope="module")
def made(tmp_path_factory):
    """A sweep with a missing and an unfinished run, its report, and the command's result."""
    root, cells = tmp_path_factory.mktemp("report"), []
    for algo, level in (("qmix", 10), ("vdn", 4)):
        for seed in (1, 2, 3):
            config = {"algo": algo, "env": f"{root}/twin.py:make", "eval_env": NASTY}
            cells.append((f"{algo}/{seed}", seed, config))
            if (algo, seed) != ("vdn", 3):
                status = "interrupted" if seed == 3 else "finished"
                make_run(root / "sweep" / algo / str(seed), [0, 20, level + seed], seed, status, **config)
    make_plan(root / "sweep", cells)
    return root, command(root / "sweep", "--out", root / "out")


def test_the_command_writes_everything_without_tensorflow(made):
    root, result = made
    assert result.returncode == 0, result.stderr
    assert "Finished runs: 4. Missing or unfinished: 2." in result.stdout
    assert f"warning: vdn on {NASTY}, seed 3: missing." in result.stderr
    tables = [
        "results",
        "problems",
        "scores",
        "bounds",
        "methods",
        "comparison-1-iqm",
        "comparison-1-improvement",
    ]
    pictures = ["curves", "1-1-b-_50-x-by-step", "1-1-b-_50-x-by-time"]
    pictures += [f"comparison-1-{name}" for name in ("iqm", "profiles", "improvement")]
    files = contents(root / "out")
    assert set(files) == {
        *("report.html", "curves.json", "marl-eval.json"),
        *(f"tables/{name}.{suffix}" for name in tables for suffix in ("csv", "md", "tex")),
        *(f"figures/{name}.{suffix}" for name in pictures for suffix in ("png", "pdf")),
    }
    assert b"| qmix | 1,000 | 2 | 1 | 11.50 [5.15, 17.85] | 20.0 [20.0, 20.0] |" in files["tables/scores.md"]
    assert b"qmix,1,2 of 3,0.575," in files["tables/comparison-1-iqm.csv"]
    assert html.escape(NASTY).encode() in files["report.html"] and b"<b>" not in files["report.html"]
    assert not [name for name, data in files.items() if root.name.encode() in data]
    assert b"/Type3" not in files["figures/comparison-1-iqm.pdf"]
    with Image.open(root / "out" / "figures" / "comparison-1-iqm.png") as image:
        assert image.width == 990


def test_the_curves_file_gives_the_same_report_byte_for_byte(made, tmp_path):
    root, _ = made
    marl.report([root / "out"], tmp_path / "again")
    assert contents(tmp_path / "again") == contents(root / "out")


def test_runs_beside_their_own_curves_are_not_counted_twice(made):
    root, _ = made
    (task,) = tasks_in(root / "out" / "curves.json", root / "sweep")
    assert [(group.seeds, len(group.records)) for group in task.groups] == [("2 of 3", 3)] * 2


def test_an_old_report_among_the_runs_is_not_read(made, tmp_path):
    shutil.copytree(made[0] / "out", tmp_path / "old")
    assert list(labels_in(tmp_path)) == [NASTY]
    make_run(tmp_path / "run")
    assert list(labels_in(tmp_path)) == ["a"]


def test_curves_of_format_1_keep_opening(tmp_path):
    (tmp_path / "ours.json").write_text(
        '{"format_version": 1, "groups": [{"settings": {"algo": "vdn", "eval_env": "a", "steps": 9},'
        '"team_reward": "sum", "runs": [{"seed": 1, "status": "finished", "planned": true,'
        '"rows": [[9, 0.5, -3.0]]}]}]}'
    )
    (task,) = tasks_in(tmp_path / "ours.json", make_run(tmp_path / "theirs"))
    assert {group.label: group.final.tolist() for group in task.groups} == {"qmix": [1], "vdn": [-3]}


def test_mixed_reward_rules_end_with_status_2_and_no_folder(tmp_path):
    runs = make_run(tmp_path / "a"), make_run(tmp_path / "b", seed=2, team_reward="mean")
    result = command(*runs, "--out", tmp_path / "out")
    assert (result.returncode, (tmp_path / "out").exists()) == (2, False)
    assert "different reward rules" in result.stderr and "Traceback" not in result.stderr


def test_nothing_is_overwritten(made):
    with pytest.raises(InputError, match="never overwritten"):
        marl.report([made[0] / "sweep"], made[0] / "out")


@pytest.mark.parametrize(
    ("file", "text", "message"),
    [
        ("run/run.json", None, "holds no run.json"),
        ("run/run.json", "{", "run.json is damaged"),
        ("run/run.json", '{"format_version": 9}', "Upgrade marl-run"),
        ("run/run.json", '{"format_version": 1}', "'team_reward' is missing"),
        ("run/config.yaml", None, "config.yaml"),
        ("run/config.yaml", "algo: [1]\n", "run is damaged"),
        ("run/metrics.jsonl", "oops\n", "metrics.jsonl is damaged"),
        (
            "run/metrics.jsonl",
            '{"step": 1, "seconds": 1, "eval_return_mean": "x"}\n',
            "metrics.jsonl is damaged",
        ),
        ("run/metrics.jsonl", None, "No run has finished"),
        ("sweep.json", '{"format_version": 1, "cells": [3]}', "sweep.json is damaged"),
        ("curves.json", '{"format_version": 1, "groups": [{}]}', "not a curves file"),
        ("curves.json", '{"format_version": 99}', "Upgrade marl-run"),
    ],
)
def test_bad_input_is_refused_by_name(tmp_path, file, text, message):
    make_run(tmp_path / "run")
    if text is None:
        (tmp_path / file).unlink()
    else:
        (tmp_path / file).write_text(text)
    with pytest.raises(InputError, match=message):
        marl.report([tmp_path], tmp_path / "out")
    assert not (tmp_path / "out").exists()


def test_a_source_must_exist(tmp_path):
    with pytest.raises(InputError, match="nowhere does not exist"):
        marl.report([tmp_path / "nowhere"], tmp_path / "out")


@pytest.mark.slow
def test_a_trained_run_is_reported_with_its_last_evaluation(tmp_path):
    marl.train(algo="vdn", env="games/two_step", steps=500, out=tmp_path / "run")
    marl.report([tmp_path / "run"], tmp_path / "out")
    last = json.loads((tmp_path / "run" / "metrics.jsonl").read_text().splitlines()[-1])
    row = (tmp_path / "out" / "tables" / "scores.csv").read_text().splitlines()[1]
    assert row.startswith(f"games/two_step,vdn,500,1,0,{last['eval_return_mean']:g},,,")


@pytest.mark.slow
@pytest.mark.skipif(not shutil.which("pdflatex"), reason="needs pdflatex on PATH")
@pytest.mark.parametrize("preamble", ["", r"\usepackage{booktabs}"])
def test_every_table_compiles(made, tmp_path, preamble):
    tables = marl.report(made[0] / "sweep", labels={"qmix": "[QMIX(λ)] ε ≥ 0", "vdn": NASTY}).tables
    body = "\n\n".join(table.to_latex() for table in tables.values())
    text = rf"\documentclass{{article}}{preamble}\begin{{document}}{body}\end{{document}}"
    (tmp_path / "paper.tex").write_text(text, encoding="utf-8")
    done = subprocess.run(["pdflatex", "-halt-on-error", "paper"], cwd=tmp_path, capture_output=True)
    assert done.returncode == 0, done.stdout


_PROBE = """<script>addEventListener("load", () => { document.title = JSON.stringify({
  images: [...document.images].map(image => image.naturalWidth),
  sources: [...new Set([...document.querySelectorAll("[src], [href]")]
    .map(element => (element.src || element.href).slice(0, 5)))],
  task: document.querySelector("#scores td").innerText,
  bold: document.querySelectorAll("b").length,
  overflows: document.documentElement.scrollWidth > innerWidth,
})})</script>"""


@pytest.mark.slow
@pytest.mark.parametrize("width", [500, 1280])
def test_the_page_stands_alone_in_a_browser(made, tmp_path, width):
    browser = next(filter(None, map(shutil.which, ("chromium", "chromium-browser", "google-chrome"))), None)
    if not browser:
        pytest.skip("needs chromium or google-chrome on PATH")
    page = tmp_path / "alone.html"
    page.write_bytes((made[0] / "out" / "report.html").read_bytes() + _PROBE.encode())
    flags = ["--headless", "--disable-gpu", "--disable-quic", "--no-first-run", "--disable-sync"]
    flags += ["--disable-background-networking", "--disable-component-update"]
    flags += ["--host-resolver-rules=MAP * ~NOTFOUND", f"--user-data-dir={tmp_path / 'profile'}"]
    if hasattr(os, "geteuid") and os.geteuid() == 0:
        flags.append("--no-sandbox")
    line = [browser, *flags, f"--window-size={width},900", "--dump-dom", page.as_uri()]
    shown = subprocess.run(line, capture_output=True, check=True, timeout=120).stdout.decode()
    seen = json.loads(html.unescape(re.search("<title>(.*?)</title>", shown)[1]))
    assert seen == {"images": [990] * 6, "sources": ["data:"], "task": NASTY, "bold": 0, "overflows": False}


def test_the_scores_have_the_mean_cpu_minutes_where_every_seed_logged_them(tmp_path):
    for algo, seed, seconds in (("qmix", 1, 60), ("qmix", 2, 120), ("vdn", 1, 60), ("vdn", 2, None)):
        run = make_run(tmp_path / f"{algo}{seed}", algo=algo, seed=seed)
        if seconds:
            with (run / "metrics.jsonl").open("a") as file:
                print(json.dumps({"step": 1000, "seconds": 1, "cpu_seconds": seconds}), file=file)
    table = tables.scores(arrange(read_sources([tmp_path])).tasks)
    assert table.columns[-1] == "CPU-minutes"
    assert [row.split(" | ")[-1] for row in table.to_markdown().splitlines()[2:4]] == ["1.500 |", "– |"]
