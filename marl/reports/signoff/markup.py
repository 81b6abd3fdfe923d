"""The pieces of both pages. Any string that is not `Html` is escaped, so users' text stays text."""

from __future__ import annotations

import warnings
from collections.abc import Iterable, Sequence
from html import escape

from marl.reports.figures.canvas import PaperFigure
from marl.reports.page import document, image

_STYLE = """
body { max-width: 68rem; font-size: 16px; print-color-adjust: exact; -webkit-print-color-adjust: exact; }
h1 { font-size: 1.55rem; line-height: 1.3; margin: .5rem 0 0; }
h2 { font-size: 1.3rem; padding-bottom: .3rem; }
h3 { font-size: 1.05rem; margin: 1.6rem 0 .4rem; }
li, dd, figcaption, td:first-child { overflow-wrap: anywhere; }
a { color: inherit; text-decoration: none; }
.columns { display: flex; flex-wrap: wrap; gap: 0 2.5rem; }
.columns > * { flex: 0 1 auto; min-width: 0; }
.columns > :last-child { flex: 1 1 20rem; }
.columns ul { list-style: none; padding: 0; }
.pass { --ink: #14683c; --wash: #e6f4ec; }
.fail { --ink: #b3261e; --wash: #fdeceb; }
.undecided { --ink: #805300; --wash: #fff4dc; }
header { background: var(--wash, #eef3f8); border-left: .45rem solid var(--ink, #0072b2);
         padding: 1rem 1.25rem; }
header p { margin: .5rem 0 0; }
.badge { background: var(--ink); color: #fff; font-size: .8rem; font-weight: 700; padding: .15rem .55rem;
         border-radius: .25rem; white-space: nowrap; vertical-align: .1em; }
header .badge { font-size: 1rem; }
.quiet, dt, small { color: #555; }
small { display: block; font-weight: 400; font-size: .85rem; }
dl { display: grid; grid-template-columns: max-content 1fr; gap: .15rem 1rem; }
dd { margin: 0; }
code { font: .82rem/1.45 ui-monospace, monospace; overflow-wrap: anywhere; }
code.command { display: block; background: #f4f4f4; padding: .35rem .5rem; margin: .25rem 0 .7rem;
               user-select: all; }
table { font-size: 15px; }
th, td { padding: .4rem .8rem; }
td.pass, td.fail, td.undecided { background: var(--wash); }
td strong { color: var(--ink); }
.glance { width: 100%; }
.glance th:first-child { width: 28%; }
.glance td, .glance th { border-bottom: 3px solid #fff; }
.checks { list-style: none; padding: 0; }
.checks li { display: grid; grid-template-columns: max-content 1fr; gap: .7rem; align-items: baseline;
             margin: .45rem 0; }
.figures { display: grid; grid-template-columns: repeat(auto-fill, minmax(min(19rem, 100%), 1fr));
           gap: .8rem 1.4rem; margin: 1rem 0; }
.figures.large { grid-template-columns: repeat(auto-fill, minmax(min(25rem, 100%), 1fr)); }
figure { margin: 0; }
figcaption { font-weight: 600; font-size: .92rem; line-height: 1.35; }
figure img { width: 100%; max-width: 29rem; margin: .2rem 0 0; }
@media screen and (max-width: 40rem) {
  body { margin-top: 1rem; }
  h1 { font-size: 1.2rem; }
  dl { display: block; }
  dd { margin-bottom: .4rem; }
  th, td { padding: .35rem .4rem; }
  table { font-size: 14px; }
  .glance thead { display: none; }
  .glance, .glance tbody, .glance tr, .glance td { display: block; }
  .glance tr { margin-bottom: .9rem; }
  .checks li { display: block; }
  .checks .badge { margin-right: .5rem; }
}
@page { margin: 14mm; }
@media print {
  html { font-size: 12px; }
  body { font-size: 12px; margin: 0; padding: 0; }
  table { font-size: 11px; }
  th, td { padding: .2rem .6rem; }
  .figures { grid-template-columns: repeat(3, 1fr); }
  .figures.large { grid-template-columns: repeat(2, 1fr); }
  header, figure, tr, li { break-inside: avoid; }
  h2, h3, h2 + p, h3 + p { break-after: avoid; }
  .scenario { break-inside: avoid; }
  .scroll { overflow: visible; }
}
"""


class Html(str):
    """Text that is markup already."""


def tag(name: str, *children: str, kind: str = "", **attributes: str) -> Html:
    """Write an element of the class `kind`."""
    attributes |= {"class": kind} if kind else {}
    opening = "".join(f' {key}="{escape(value)}"' for key, value in attributes.items())
    return Html(f"<{name}{opening}>{joined(children)}</{name}>")


def joined(children: Iterable[str]) -> Html:
    """Put text and elements one after another."""
    return Html("".join(child if isinstance(child, Html) else escape(child) for child in children))


def table(heading: Sequence[Html], rows: Iterable[Sequence[Html]], kind: str = "") -> Html:
    """Write a table from its `th` and `td` cells. It scrolls sideways where the screen is too narrow."""
    body = tag("tbody", *(tag("tr", *row) for row in rows))
    return tag("div", tag("table", tag("thead", tag("tr", *heading)), body, kind=kind), kind="scroll")


def facts(entries: dict[str, str]) -> Html:
    """List some terms, each with its value."""
    return tag("dl", *(joined([tag("dt", term), tag("dd", value)]) for term, value in entries.items()))


def captioned(figure: PaperFigure, title: str, note: str = "") -> Html:
    """Embed a figure under its title."""
    with warnings.catch_warnings():  # the title, which the browser sets, has any name in full
        warnings.filterwarnings("ignore", "Glyph .* missing from")
        png = figure.to_bytes("png", dpi=220)
    caption = tag("figcaption", title, tag("small", note) if note else "")
    return tag("figure", caption, Html(image(figure, png, f"{title}. {note}".strip())))


def figures(items: Iterable[Html], large: bool = False) -> Html:
    """Set figures side by side, as many as fit the width."""
    return tag("div", *items, kind="figures large" if large else "figures")


def page(title: str, parts: Iterable[str]) -> str:
    """Write a whole page, which needs no other file."""
    return document(title, [joined([part]) for part in parts], _STYLE)
