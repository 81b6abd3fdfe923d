"""Style files, and the figure and table that they shape."""

import numpy as np
import pytest

import marl
from marl import InputError
from marl.reports import statistics
from marl.reports.style import Style, read_style
from tests.reports.support import labels_in, make_run, make_runs


@pytest.fixture(scope="module")
def runs(tmp_path_factory):
    """On two maps, QMIX with three seeds that end at 0.5, 0.6 and 1, and VDN with two at 0.2 and 0.4."""
    folder = tmp_path_factory.mktemp("runs")
    for algo, finals in {"qmix": [0.5, 0.6, 1], "vdn": [0.2, 0.4]}.items():
        for name in ("3m", "8m"):
            for seed, final in enumerate(finals, 1 if algo == "qmix" else 2):
                settings = {"algo": algo, "env_args": {"map": name}, "metric": "battle_won"}
                make_run(folder / f"{algo}{name}{seed}", seed=seed, wins=[0, final], **settings)
    return folder


def test_one_figure_has_a_panel_for_each_task_and_one_legend(runs):
    labels = {"QMIX": "_Ours $^$", "a (map=8m)": "Eight"}
    style = {"labels": labels, "order": ["vdn", "Eight"], "colors": {"_ours $^$": "#0072b2"}}
    report = marl.report(runs, band="interval", **style)
    figure = report.figures["curves"]
    assert [axes.get_title() for axes in figure.axes] == ["Eight", "3m"]
    (legend,) = figure.legends
    assert [text.get_text() for text in legend.get_texts()] == ["vdn (4 of 6 runs)", "_Ours $^$"]
    assert not legend.get_texts()[1].get_parse_math()
    assert [line.get_color() for line in figure.axes[0].lines] == ["#D55E00", "#0072b2"]
    assert report.tables["results"].to_markdown().splitlines()[:4] == [
        "| Method | Eight | 3m | Seeds |",
        "|---|---|---|---|",
        "| vdn | 30.0 ± 10.0 | 30.0 ± 10.0 | 2 |",
        r"| \_Ours \$^\$ | **70.0 ± 65.7** | **70.0 ± 65.7** | 3 |",
    ]
    assert "range stands in" in report.tables["results"].caption
    assert "<img" in report._repr_html_() and report.path is None


@pytest.mark.parametrize(
    ("kind", "values", "expected"),
    [
        ("interval", [1, 2, 6], [3, 3 - 4.3027 * (7 / 3) ** 0.5, 3 + 4.3027 * (7 / 3) ** 0.5]),
        ("interval", [1, 2], [1.5, 1, 2]),
        ("stderr", [1, 2, 6], [3, 3 - (7 / 3) ** 0.5, 3 + (7 / 3) ** 0.5]),
        ("quartiles", [1, 2, 6], [2, 1.5, 4]),
        ("seeds", [1, 2, 6], [3, 1, 6]),
        ("none", [1, 2, 6], [3, np.nan, np.nan]),
        ("stderr", [1], [1, np.nan, np.nan]),
    ],
)
def test_the_bands(kind, values, expected):
    np.testing.assert_allclose(statistics.band(np.array(values, float)[:, None], kind), [expected], 1e-4)


def test_single_seeds_are_drawn_as_lines(runs):
    axes = marl.report(runs, band="seeds").figures["curves"].axes[0]
    assert [line.get_ydata()[-1] for line in axes.lines] == pytest.approx([0.5, 0.6, 1, 0.7, 0.2, 0.4, 0.3])


def test_tasks_with_one_label_are_joined_and_methods_are_not(tmp_path):
    make_runs(tmp_path, {}, {"env": "b", "algo": "vdn"})
    assert labels_in(tmp_path, labels={"b": "a"}) == {"a": ["qmix", "vdn"]}
    with pytest.raises(InputError, match="labels both qmix and vdn as 'qmix' on a"):
        labels_in(tmp_path, labels={"b": "a", "vdn": "qmix"})


def test_a_name_that_fits_nothing_gets_a_warning(runs, caplog):
    labels_in(runs, colors={"qmx": "red"}, bounds={"3m": [0, 1]})
    assert caplog.messages == ["The style's colors has 'qmx', which is no method. Did you mean 'qmix'?"]


def test_a_file_is_read_as_people_type_it_and_keywords_win(tmp_path):
    text = "Labels:\n  qmix lr=0.1: Ours\n  3: 4\norder: Ours, VDN\ncolours: {Ours: FF0000, VDN: k}\n"
    (tmp_path / "style.yaml").write_text(text + "band: Standard Error\nbounds:\n", encoding="utf-16")
    colors = {"Ours": "#ff0000", "VDN": "#000000"}
    assert read_style(tmp_path / "style.yaml", {"bounds": {"a": np.array([-1, 1])}}) == Style(
        labels={"qmix lr=0.1": "Ours", "3": "4"},
        order={"Ours": 0, "VDN": 1},
        colors=colors,
        band="stderr",
        bounds={"a": (-1, 1)},
    )


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("band: seeds\nlables: {}", "line 2: 'lables' is not a key of a style. Did you mean 'labels'"),
        ("colors:\n  Ours: #ff0000", "line 2: #ff0000 would be a comment"),
        ("colors: {Ours: bleu}", "expected a colour"),
        ("labels: [a, b]", "expected indented"),
        ("labels: {a: no}", "Put it in quotes"),
        ("math: true\nlabels: {a: '$\\bad$'}", "line 2: labels: .* is not maths"),
        ('math: true\nlabels: {a: "$\\beta$"}', "Use single quotes"),
        ("order: 3", "expected a list"),
        ("band: quartile", "Did you mean 'quartiles'"),
        ("bounds: {a: [1, 0]}", "the lower one first"),
        ("bounds: {a: [0,5, 1,5]}", "two numbers"),
    ],
)
def test_a_bad_style_is_refused_by_its_line(tmp_path, text, message):
    (tmp_path / "style.yaml").write_text(text)
    with pytest.raises(InputError, match=message):
        read_style(tmp_path / "style.yaml", {})


def test_a_reference_is_a_named_line_on_its_task_alone(runs):
    first, second = marl.report(runs, references={"8m": {"the rule": 0.25}}).figures["curves"].axes
    assert [text.get_text() for text in second.texts] == ["the rule"] and not first.texts
    assert list(second.lines[-1].get_ydata()) == [0.25, 0.25]


def test_a_style_can_ask_for_maths_in_its_own_labels_and_no_others(tmp_path):
    make_runs(tmp_path, {"env": r"$\bad$"}, {"env": r"$\bad$", "algo": "vdn"})
    label = r"A long name for 5%, $\beta_1 = 0.9 \cdot x$ or 2$"
    report = marl.report(tmp_path, labels={"qmix": label}, math=True)
    table = report.tables["results"]
    assert r"A long name for 5\%, $\beta_1 = 0.9 \cdot x$ or 2\$ &" in table.to_latex()
    assert r"Method & \$\textbackslash{}bad\$" in table.to_latex()
    assert r"$\beta_1 = 0.9 \cdot x$ or 2\$ |" in table.to_markdown()
    assert r'<img alt="$\beta_1 = 0.9 \cdot x$"' in table.to_html()
    curves = report.figures["curves"]
    bars = report.figures["comparison-1-iqm"]
    for figure in (curves, bars):
        figure.to_bytes("png", dpi=20)
    for text in (curves.legends[0].get_texts()[0], bars.axes[0].get_yticklabels()[0]):
        assert text.get_parse_math() and r"$\beta_1 = 0.9 \cdot x$" in text.get_text()
        assert r"2\$" in text.get_text()
    assert curves.axes[0].get_title() == r"\$\bad\$"


def test_a_style_picks_tasks_and_methods(tmp_path):
    make_runs(
        tmp_path, *({"algo": algo, "env": env} for algo, env in (("qmix", "a"), ("vdn", "a"), ("qmix", "b")))
    )
    assert labels_in(tmp_path, tasks=["A"]) == {"a": ["qmix", "vdn"]}
    assert labels_in(tmp_path, methods="vdn", labels={"vdn": "VDN"}) == {"a": ["VDN"]}
    with pytest.raises(InputError, match=r"None of the style's tasks is in these runs\. Choose from: a; b\."):
        labels_in(tmp_path, tasks=["c"])


def test_the_methods_that_a_style_picks_come_in_its_order(tmp_path):
    make_runs(tmp_path, {}, {"algo": "vdn"})
    assert labels_in(tmp_path, methods=["vdn", "qmix"]) == {"a": ["vdn", "qmix"]}


@pytest.mark.parametrize("episodes", [32, 100])
def test_the_caption_says_if_evaluations_differ_in_size(tmp_path, episodes):
    runs = make_runs(tmp_path, {"eval_episodes": 100}, {"algo": "vdn", "eval_episodes": episodes})
    assert ("different numbers of episodes" in marl.report(runs).tables["results"].caption) == (
        episodes == 32
    )


def test_a_map_picks_every_task_that_has_it(tmp_path, caplog):
    maps = (("a", "3m"), ("b", "3m"), ("a", "8m"))
    make_runs(tmp_path, *({"env": env, "env_args": {"map": name}} for env, name in maps))
    assert list(labels_in(tmp_path, tasks=["3m"])) == ["a (map=3m)", "b (map=3m)"]
    assert "no task" not in caplog.text
