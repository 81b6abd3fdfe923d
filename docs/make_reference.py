"""Write the tables of configuration.md and epymarl.md from the config types. `make reference` runs this."""

import json
import re
from collections import defaultdict
from operator import attrgetter
from pathlib import Path

from pydantic import BaseModel

from marl.algorithms import ALGORITHMS, OFF_POLICY, POLICY_GRADIENTS, Q_LEARNING, parse_config
from marl.config.base import fields_of
from marl.config.schedule import Schedule
from marl.config.yaml_file import Document
from marl.training.planning import plan

PAGE = Path(__file__).with_name("configuration.md")
EPYMARL = PAGE.with_name("epymarl.md")
MARK = "<!-- Generated from the config types by `make reference`. -->\n"

# The key reference's sections, and the keys in each. A key of one algorithm alone may be left out, and then
# stands in a section for that algorithm.
TOPICS = {
    "The run": "algo steps planned_steps seed label init_from init_only",
    "The environment": "env env_args eval_env eval_env_args env_schedule team_reward max_episode_steps team "
    "tasks eval_tasks wrappers wrapper_args eval_wrappers "
    "resize greyscale frame_stack images isolate_envs record_info neighbours "
    "env_timeout env_retries",
    "Rules, limits and time": "baseline from_baseline limits elapsed typical_elapsed",
    "Partners and opponents": "teams partners opponents eval_partners eval_opponents past_every",
    "Collecting experience": "num_envs rollout_steps stagger_steps workers lag",
    "Exploration": "actor actor_args epsilon epsilon_spread exploration initial_std squash",
    "The agents' network": "network network_args hidden_size layers activation layer_norm core core_layers "
    "sharing agent_id last_action last_reward obs cnn encoder encoder_args dueling blocks",
    "Mixers and critics": "mixer mixer_args critic critic_args critic_size critics normalise_values "
    "critic_head_start",
    "Rewards and targets": "gamma reward own_reward td_lambda gae_lambda n_step double_q target rho_clip "
    "c_clip target_noise target_noise_clip",
    "The loss": "learner learner_args huber entropy entropy_end value_weight clip value_clip "
    "normalise_advantages alpha tune_alpha target_entropy target_entropy_share weighting "
    "opt_weight nopt_weight",
    "Updates and replay": "epochs minibatches batch_size steps_per_update actor_every warmup_steps "
    "buffer_episodes buffer_gb window burn_in segment_steps priorities",
    "The optimizer": "lr actor_lr lr_schedule optimizer grad_clip grad_clip_by l1 l2",
    "Learning from a dataset": "dataset held_out replay_from replay_share dataset_time_limit cql_weight "
    "bc_weight smoothing",
    "Logging, evaluation and checkpoints": "metric log_every eval_every eval_episodes checkpoint_every "
    "checkpoint_seconds keep_checkpoints histograms wandb_project eager",
    "Hardware and Ray": "kernels batch_splits threads device onednn runner actors ray_address ray_files",
}
GROUPS = {
    "Q-learning": list(Q_LEARNING),
    "policy gradients": list(POLICY_GRADIENTS),
    "PPO family": ["ppo", "ippo", "mappo", "happo", "mat"],
    "off-policy": list(OFF_POLICY),
}


def description(kind, name):
    """A field's docstring, from the nearest class that gives one."""
    fields = (getattr(base, "model_fields", {}).get(name) for base in kind.__mro__ if base is not BaseModel)
    return " ".join(next((field.description for field in fields if field and field.description), "").split())


def shown(default):
    if isinstance(default, Schedule):
        return f"{default.start:g} → {default.end:g}" if default.start or default.end else "0"
    return "" if default is None else f"`{default if isinstance(default, str) else json.dumps(default)}`"


def entries(kind, values=None, prefix=""):
    """Key, default and meaning. A schedule is one entry, since all have the same keys."""
    for name, field in fields_of(kind).items():
        default = None if field.is_required() or field.default_factory else field.default
        own = default if values is None else getattr(values, name)
        if isinstance(own, BaseModel) and not isinstance(own, Schedule):
            yield f"{prefix}{name}.*", "", description(kind, name)
            yield from entries(type(own), own, f"{prefix}{name}.")
        else:
            yield prefix + name, shown(own), description(kind, name)


def table(headings, rows):
    return "".join(f"| {' | '.join(row)} |\n" for row in (headings, ["---"] * len(headings), *rows))


def listed(algos):
    """The names of these algorithms, with a group's name for all or most of its members."""
    left, names = [algo for algo in ALGORITHMS if algo in algos], []
    for group, members in GROUPS.items():
        absent = [algo for algo in members if algo not in left]
        if 2 * len(absent) < len(members) - 1:
            names.append(f"{group} (not {', '.join(absent)})" if absent else group)
            left = [algo for algo in left if algo not in members]
    return ", ".join(names + left)


def applies_to(algos):
    others = [algo for algo in ALGORITHMS if algo not in algos]
    return min(listed(algos), f"all except {listed(others)}", key=len) if others else "all"


def topic_of(key, algos):
    section = key.partition(".")[0]
    topic = next((title for title, keys in TOPICS.items() if section in keys.split()), None)
    if not topic and len(algos) > 1:
        raise ValueError(f"Add {section} to one of the TOPICS in {Path(__file__).name}.")
    return topic or f"Only for `{algos[0]}`"


def place_of(row):
    """Keys stand in the order of TOPICS."""
    keys, section = " ".join(TOPICS.values()).split(), row[0].strip("`").partition(".")[0]
    return keys.index(section) if section in keys else len(keys)


def reference():
    defaults = defaultdict(lambda: defaultdict(list))
    for algo, algorithm in ALGORITHMS.items():
        for key, default, meaning in entries(algorithm.settings):
            defaults[key, meaning][default].append(algo)
    sections = {title: [] for title in TOPICS}
    for (key, meaning), by_default in defaults.items():
        users = [algo for algos in by_default.values() for algo in algos]
        (usual, _), *others = sorted(by_default.items(), key=lambda item: -len(item[1]))
        cells = [usual, *(f"{listed(algos)}: {default or 'none'}" for default, algos in others)]
        row = f"`{key}`", "; ".join(filter(None, cells)), meaning, applies_to(users)
        sections.setdefault(topic_of(key, users), []).append(row)

    text = "\n## How to read the tables\n\n*Applies to* names algorithms, or these groups.\n\n"
    text += table(["Group", "Algorithms"], [(group, ", ".join(algos)) for group, algos in GROUPS.items()])
    for title, rows in sections.items():
        text += f"\n## {title}\n\n" + table(
            ["Key", "Default", "Meaning", "Applies to"], sorted(rows, key=place_of)
        )
    text += "\n## Schedules\n\nA key whose default reads `start → end` is a schedule, with these keys.\n\n"
    return text + table(["Key", "Meaning"], [(f"`{key}`", meaning) for key, _, meaning in entries(Schedule)])


def page():
    return PAGE.read_text(encoding="utf-8").partition(MARK)[0] + MARK + reference()


def epymarl_page():
    """The page with our default in the last column of the table under each algorithm's name."""
    start, *sections = EPYMARL.read_text(encoding="utf-8").split("\n### ")
    for i, section in enumerate(sections):
        given = {"algo": section.split()[0], "env": "mpe/simple_spread", "steps": 2_050_000}
        config, _ = plan(parse_config(Document(given)))
        for row, key in re.findall(r"^(\|[^|]*\|[^|]*\| `([\w.]+)` \|.*\|)$", section, re.MULTILINE):
            cells = row[:-1].rpartition("|")[0]
            sections[i] = sections[i].replace(row, f"{cells}| {shown(attrgetter(key)(config))} |")
    return "\n### ".join([start, *sections])


if __name__ == "__main__":
    EPYMARL.write_text(epymarl_page(), encoding="utf-8")
    PAGE.write_text(page(), encoding="utf-8")
