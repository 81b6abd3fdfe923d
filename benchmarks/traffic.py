"""The traffic lights of docs/results.md: `algo: auto` on sumo-rl, against max-pressure control.

It needs sumo-rl and SUMO, set up as docs/environments.md says, with LIBSUMO_AS_TRACI=1.

python benchmarks/traffic.py             train and score what is left of seeds 1 to 3, and print the table
python benchmarks/traffic.py --tune      score max-pressure's settings, on other episodes than the table's
python benchmarks/traffic.py --publish   also put the runs' curves into benchmarks/traffic.json
"""

import argparse
import subprocess
import sys
import tempfile
from collections import Counter
from functools import partial
from pathlib import Path
from xml.etree import ElementTree

import numpy as np
import sumo_rl
from curves import publish
from plants import remembered

import marl
from marl.evaluation.scoring import episode_seeds
from marl_envs.adapters.quirks import restore_agent_selector

ENV_ARGS = {
    "reward_fn": "queue",
    "add_system_info": False,
    "add_per_agent_info": False,
    "sumo_warnings": False,
}
SETTINGS = ["eval_every=5400", "eval_episodes=1", *(f"env_args.{k}={v}" for k, v in ENV_ARGS.items())]
EPISODE_STEPS = 720  # an hour, in decisions of 5 s
HALTING_SPEED = 0.1  # m/s, as in SUMO
REACHES = (0, 25, 50, 100, 200)
BEST_REACH = 50  # on cologne3 and cologne8, by --tune


def max_pressure(env, observations, reach):
    """Choose for each junction the phase whose green movements have the greatest pressure.

    A movement's pressure is its own queue minus the queue on the lane that it leads to.
    A vehicle queues if it stands, or is within `reach` metres of its next signal.
    The env applies the same minimum green and yellow as to any other actions. A tie keeps the phase.
    """
    simulation = env.unwrapped.env
    sumo = simulation.sumo
    by_movement = Counter()
    by_lane = Counter()
    for vehicle in sumo.vehicle.getIDList():
        for junction, movement, distance, _ in sumo.vehicle.getNextTLS(vehicle)[:1]:
            if distance <= reach or sumo.vehicle.getSpeed(vehicle) < HALTING_SPEED:
                by_movement[junction, movement] += 1
                by_lane[sumo.vehicle.getLaneID(vehicle)] += 1

    actions = {}
    for junction, signal in simulation.traffic_signals.items():
        weights = [
            by_movement[junction, movement] - sum(by_lane[outgoing] for _, outgoing, _ in links)
            for movement, links in enumerate(sumo.trafficlight.getControlledLinks(junction))
        ]
        pressures = [
            np.dot(weights, [light in "Gg" for light in phase.state]) for phase in signal.green_phases
        ]
        is_tied = pressures[signal.green_phase] == max(pressures)
        actions[junction] = signal.green_phase if is_tied else int(np.argmax(pressures))
    return actions


def delay(network, control, seed):
    """Play an episode, and give the mean seconds that a vehicle lost, on the road or waiting to enter it.

    Vehicles that are still driving at the end count, and so do those that never got in.
    """
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder) / "trips.xml"
        flags = (
            f"--tripinfo-output {path} --tripinfo-output.write-unfinished --tripinfo-output.write-undeparted"
        )
        env = getattr(sumo_rl, network)(additional_sumo_cmd=flags, **ENV_ARGS)
        observations, _ = env.reset(seed=int(seed))
        while env.agents:
            observations, *_ = env.step(control(env, observations))
        env.close()
        trips = ElementTree.parse(path).findall("tripinfo")
    return float(np.mean([float(trip.get("timeLoss")) + float(trip.get("departDelay")) for trip in trips]))


def delays(network, control, seeds):
    return [delay(network, control, seed) for seed in seeds]


def trained_delays(network, seed, run, episodes, seeds):
    """Train one seed unless that is done, and score its final policy."""
    words = ["--env", f"sumo_rl:{network}", "--steps", str(episodes * EPISODE_STEPS), "--seed", str(seed)]
    words += [word for setting in SETTINGS for word in ("--set", setting)]
    subprocess.run([sys.executable, "-m", "marl", "train", *words, "--out", str(run), "--resume"], check=True)
    policy = marl.load_policy(run)
    return delays(network, lambda env, observations: policy.act(observations), seeds)


def tune(network):
    for reach in REACHES:
        found = delays(network, partial(max_pressure, reach=reach), (100, 101))
        print(f"reach {reach} m: {found[0]:.1f} and {found[1]:.1f} s")


def row(name, found):
    return f"| {name} | {np.mean(found):.1f} | {np.median(found):.1f} | {max(found):.1f} |"


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("network", nargs="?", default="cologne8", help="One of sumo-rl's RESCO networks.")
    parser.add_argument("--seeds", type=int, nargs="+", default=[1, 2, 3])
    parser.add_argument("--training-episodes", type=int, default=60)
    parser.add_argument("--episodes", type=int, default=8, help="The fresh episodes that are scored.")
    parser.add_argument("--out", type=Path, default=Path("runs/traffic"))
    parser.add_argument("--tune", action="store_true")
    parser.add_argument("--publish", action="store_true")
    arguments = parser.parse_args()
    network = arguments.network
    restore_agent_selector()
    if arguments.tune:
        tune(network)
        return

    arguments.out.mkdir(parents=True, exist_ok=True)
    seeds = episode_seeds(1000, arguments.episodes)
    runs = {seed: arguments.out / f"{network}-{seed}" for seed in arguments.seeds}
    results = {}
    for reach in (0, BEST_REACH):
        compute = partial(delays, network, partial(max_pressure, reach=reach), seeds)
        path = arguments.out / f"{network}-max-pressure-{reach}-{len(seeds)}.json"
        results[f"Max-pressure, reach {reach} m"] = remembered(path, compute)
    for seed, run in runs.items():
        compute = partial(trained_delays, network, seed, run, arguments.training_episodes, seeds)
        results[f"Seed {seed}"] = remembered(Path(f"{run}-{len(seeds)}.json"), compute)
    print("| Control | Mean delay, s | Median episode | Worst episode |")
    print("|---" * 4 + "|")
    for name, found in results.items():
        print(row(name, found))
    if arguments.publish:
        publish(runs.values(), "traffic.json")


if __name__ == "__main__":
    main()
