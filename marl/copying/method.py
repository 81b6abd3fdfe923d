"""Join an algorithm's settings, networks and losses into one file."""

from __future__ import annotations

import itertools
import keyword
import re

from marl.algorithms import ALGORITHMS
from marl.copying.source import Definition, Import, import_lines, read_module

_LEARNERS = "marl.learners"
_SETTINGS = "marl.learners.settings"
# What all methods stand on. A copy imports these, and takes in whatever else it needs of `marl.learners`.
SHARED = tuple(f"{_LEARNERS}.{name}" for name in ("base", "loss", "penalties", "rewards", "values"))


def method_file(algo: str, stem: str) -> tuple[str, str]:
    """Give the text of an algorithm's copy, and the name of its last class, which follows the file's `stem`.

    The copy holds the methods that the algorithm extends too, so that of MAT has PPO's loss.
    """
    algorithm = ALGORITHMS[algo]
    settings = Import(*f"{_SETTINGS}.{algorithm.settings_name}".split(":"))
    learner = Import(*f"{_LEARNERS}.{algorithm.learner_name}".split(":"))
    definitions: list[Definition] = []
    imports = {Import("__future__", "annotations")}
    for needed in (settings, learner):
        _gather(needed, definitions, imports)

    taken = {definition.name for definition in definitions} | {entry.name for entry in imports}
    name = _class_name(stem, taken)
    head = f'"""{read_module(learner.module).docstring}"""\n\n{import_lines(imports)}'
    sections = [_section(module, definitions, learner.module) for module in _reading_order(definitions)]
    last = (
        f"class {name}({learner.name}):\n"
        f'    """A copy of `{algo}`. `--algo` trains the last learner in a file, which is this one."""\n\n'
        f"    settings = {settings.name}"
    )
    return "\n\n\n".join([head, *sections, last]).replace("\n\n\n#", "\n\n#", 1) + "\n", name


def _gather(needed: Import, definitions: list[Definition], imports: set[Import]) -> None:
    """Add a name to the `imports` or, after all that it needs, its definition to the `definitions`."""
    home = read_module(_LEARNERS).imports[needed.name] if needed.module == _LEARNERS else needed
    if not home.module.startswith(f"{_LEARNERS}.") or home.module in SHARED:
        imports.add(needed)
        return
    module = read_module(home.module)
    definition = module.definitions[home.name]
    if definition in definitions:
        return
    definitions.append(definition)  # at once, since definitions may name each other
    for name in definition.uses:
        if name in module.definitions:
            _gather(Import(home.module, name), definitions, imports)
        elif name in module.imports:
            _gather(module.imports[name], definitions, imports)
    definitions.remove(definition)
    definitions.append(definition)


def _reading_order(definitions: list[Definition]) -> list[str]:
    """List the modules, each after those that it needs: settings, then networks, then losses."""
    last_first = dict.fromkeys(definition.module for definition in reversed(definitions))
    with_learners = {x.module for x in definitions if x.name.endswith(("Learner", "ActorCritic"))}
    return sorted(
        reversed(last_first), key=lambda name: (not name.startswith(_SETTINGS), name in with_learners)
    )


def _section(name: str, definitions: list[Definition], main: str) -> str:
    """Write what is needed of one module, under a comment that says what it is."""
    module = read_module(name)
    own = [definition for definition in module.definitions.values() if definition in definitions]
    about = module.docstring.strip()
    if name.startswith(_SETTINGS):
        about = "Settings. Each attribute is a config key, with its default."
    elif name == main:
        about = "The method that the top of this file describes."
    text = "\n".join(f"# {line}".rstrip() for line in about.split("\n"))
    text += ("\n\n" if own[0].is_constant else "\n\n\n") + own[0].text
    for before, definition in itertools.pairwise(own):
        text += ("\n" if before.is_constant and definition.is_constant else "\n\n\n") + definition.text
    return text


def _class_name(stem: str, taken: set[str]) -> str:
    """Turn `soft_qmix` into `SoftQmix`. Reports label a run by this name."""
    name = "".join(word[0].upper() + word[1:] for word in re.findall("[A-Za-z0-9]+", stem))[:40]
    while not name.isidentifier() or keyword.iskeyword(name) or name in taken:
        name = f"My{name}"
    return name
