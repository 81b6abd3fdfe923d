"""Recognise an EPyMARL config, and say what each of its keys is called here."""

from __future__ import annotations

import re
from collections.abc import Collection, Mapping
from typing import Any

import yaml

from marl.config.base import Section, keys_of
from marl.config.yaml_file import Document
from marl.errors import InputError

Advice = dict[str, Any] | str  # our settings, or the reason why the key can go

_RENAMED = {
    "t_max": "steps",
    "batch_size_run": "num_envs",
    "buffer_size": "buffer_episodes",
    "epsilon_start": "epsilon.start",
    "epsilon_finish": "epsilon.end",
    "epsilon_anneal_time": "epsilon.steps",
    "standardise_rewards": "reward.standardise",
    "standardise_returns": "normalise_values",
    "reward_scalarisation": "team_reward",
    "hidden_dim": "hidden_size",
    "rnn_hidden_dim": "hidden_size",
    "obs_agent_id": "agent_id",
    "obs_last_action": "last_action",
    "grad_norm_clip": "grad_clip",
    "mixing_embed_dim": "mixer_args.embed",
    "hypernet_embed": "mixer_args.hypernet",
    "entropy_coef": "entropy",
    "eps_clip": "clip",
    "q_nstep": "n_step",
    "test_interval": "eval_every",
    "test_nepisode": "eval_episodes",
    "log_interval": "log_every",
    "save_model_interval": "checkpoint_every",
}
_NOT_NEEDED = {
    "`algo` decides this": (
        *("action_selector", "agent_output_type", "mask_before_softmax", "add_value_last_step"),
        *("critic_q_fn", "critic_baseline_fn", "critic_train_mode", "critic_train_reps", "reg"),
    ),
    "evaluation is greedy, unless `marl-run eval` is given --sample": ("test_greedy", "evaluation_epsilon"),
    "`log_every` sets the one interval": ("runner_log_interval", "learner_log_interval"),
    "checkpoints and TensorBoard's files are always written": ("save_model", "use_tensorboard"),
    "`wandb_project` turns that on, and W&B's own environment variables set the rest": (
        *("use_wandb", "wandb_team", "wandb_mode", "wandb_save_model"),
    ),
    "use `marl-run resume` or `init_from`, which do not read PyTorch's files": (
        "checkpoint_path",
        "load_step",
    ),
    "use `marl-run eval`, with --video for pictures": ("evaluate", "render", "save_replay"),
    "--out names the run's folder": ("local_results_path",),
    "they are RMSProp's, and both toolkits use Adam unless told otherwise": ("optim_alpha", "optim_eps"),
    "replay is always on disk": ("buffer_cpu_only",),
    "the hypernetworks always have two layers": ("hypernet_layers",),
    "`critic` says what the critic reads": ("obs_individual_obs",),
    "sweeps group runs by their settings": ("repeat_id", "hypergroup"),
}
_REASONS = {key: reason for reason, keys in _NOT_NEEDED.items() for key in keys}
_ALIKE = ("batch_size", "double_q", "epochs", "mixer")  # ours too, though only for some algorithms
_ENVS = ("gymma", "sc2", "sc2v2", "smaclite")


def refuse_foreign_keys(document: Document, configs: Mapping[str, type[Section]]) -> None:
    """Refuse EPyMARL's settings with one InputError that lists them all, each with its equivalent here.

    Args:
        configs: The kind of settings of each of our algorithms.
    """
    values = document.values
    foreign = {key: advice for key in values if (advice := _advise(key, values, configs)) is not None}
    if not foreign:
        return
    algo = str(values.get("algo") or _algorithm(values.get("name"))).strip().lower()
    if algo in configs:
        keys = keys_of(configs[algo])
        foreign |= {key: {key: values[key]} for key in _ALIKE if key in values and key not in keys}
        foreign = {key: _for_algorithm(advice, algo, keys) for key, advice in foreign.items()}
    lines = [
        f"  {_written({key: values[key]})}  ->  "
        + (f"remove it: {advice}" if isinstance(advice, str) else _written(advice))
        for key, advice in foreign.items()
    ]
    place = document.places.get(next(iter(foreign)))
    heading = "These settings are EPyMARL's. Write each as on its right."
    ending = "The defaults differ too. See docs/epymarl.md, and the shipped config epymarl_qmix."
    raise InputError("\n".join([f"{place}: {heading}" if place else heading, *lines, ending]))


def _advise(key: str, values: Mapping[str, Any], algorithms: Collection[str]) -> Advice | None:
    """Translate an EPyMARL setting, or say why it can go. Return None unless it is EPyMARL's alone."""
    value = values[key]
    if key in ("mixing_embed_dim", "hypernet_embed") and values.get("mixer") == "vdn":
        return "VDN's mixer has no layers"
    if key in _RENAMED:
        return {_RENAMED[key]: value}
    match key, value:
        case "name", _ if _algorithm(value) in algorithms:
            unshared = {"sharing": "none"} if value.endswith("_ns") else {}
            return {"algo": _algorithm(value)} | unshared
        case "name", str() if value.startswith("pac_"):
            return "there is no Pareto actor-critic here, so choose another `algo`"
        case "name", _:
            return {"label": value}
        case "env", str() if value in _ENVS:
            arguments = values.get("env_args")
            return _env(value, arguments if isinstance(arguments, dict) else {})
        case "runner", "episode" | "parallel":
            return "`num_envs` envs are always stepped at once"
        case "learner", str() if value.endswith("_learner") and ":" not in value:
            return "`algo` decides this"
        case ("mac", "non_shared_mac") | ("agent", "rnn_ns"):
            return {"sharing": "none"}
        case "mac" | "agent", _:
            return "`algo` and `core` decide this"
        case "use_rnn", _:
            return {"core": "gru" if value else "none"}
        case "use_cuda", _:
            return {"device": "auto" if value else "cpu"}
        case "common_reward", _:
            return "the team's reward is the default" if value else {"own_reward": 1}
        case "critic_type", "cv_critic" | "cv_critic_ns":
            return {"critic": "state"}
        case "critic_type", "ac_critic" | "ac_critic_ns":
            return {"critic": "obs"}
        case "critic_type", _:
            return "`algo` decides this"
        case "target_update_interval_or_tau", int() | float() if value <= 1:
            return {"target.tau": value}
        case "target_update_interval_or_tau" | "target_update_interval", _:
            return {"target.every": value}
    return _REASONS.get(key)


def _algorithm(name: Any) -> str:
    return str(name).removesuffix("_ns").replace("ia2c", "a2c")


def _env(kind: str, arguments: Mapping[str, Any]) -> dict[str, Any]:
    """Translate EPyMARL's env settings, which hold the env's name and time limit among its arguments."""
    rest = {key: value for key, value in arguments.items() if value is not None}
    limit = {"max_episode_steps": rest.pop("time_limit")} if "time_limit" in rest else {}
    if kind == "sc2":
        name = "smac.env:StarCraft2Env"
    elif kind == "sc2v2":
        name = "smacv2.env:StarCraftCapabilityEnvWrapper"
    elif kind == "smaclite":
        name = f"smaclite/{rest.pop('map_name', 'MAP')}-v0"
    else:
        name = str(rest.pop("key", "ENV_ID"))
        if zoo := re.fullmatch(r"pz-(\w+)-(.+)-v[0-9]+", name):
            name = f"{zoo[1]}/{zoo[2].replace('-', '_')}"
    return {"env": name} | limit | ({"env_args": rest} if rest != arguments else {})


def _for_algorithm(advice: Advice, algo: str, keys: Collection[str]) -> Advice:
    """Keep the advice, unless it sets a key that the algorithm lacks: then say so instead."""
    for key in advice if isinstance(advice, dict) else ():
        if key not in keys and not (key.startswith("mixer_args.") and "mixer_args" in keys):
            return f"{algo} has no `{key}`"
    return advice


def _written(settings: Mapping[str, Any]) -> str:
    """Format settings on one line, as `key: value, key: value`."""
    text = yaml.dump(
        dict(settings), default_flow_style=True, sort_keys=False, width=10**6, allow_unicode=True
    )
    return text.strip()[1:-1]
