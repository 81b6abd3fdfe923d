"""`marl-run import`: tables as plants export them, Minari datasets and vaults."""

import gzip
import json

import gymnasium
import h5py
import numpy as np
import pandas as pd
import pytest

import marl
from marl.data.dataset import DatasetFiles
from marl.evaluation.collection import collect
from tests.cli.test_cli import cli  # noqa: F401

PLANT = "examples/plants/maintenance.py:parallel_env"
HEADER = "time,agent,level,flow,action,reward"
CLEAN = "\n".join(
    [HEADER]
    + [
        f"2024-03-13 {t:02}:00,pump_{n},{1000.5 + t},{n / 4},{t % 3},{-n - t / 2}"
        for t in range(4)
        for n in (2, 10)
    ]
)


@pytest.fixture
def imported(tmp_path):
    """Import a table's text or bytes. Give the episodes, with the `spec` and the `summary`."""

    def run(content, name="logs.csv", **options):
        if content is not None:
            (tmp_path / name).write_bytes(content.encode() if isinstance(content, str) else content)
        result = marl.import_dataset(
            tmp_path / name, tmp_path / f"{len(list(tmp_path.glob('*.h5')))}.h5", **options
        )
        source = DatasetFiles(result)
        return source._files[0].read(slice(0, result.episodes)) | {
            "spec": source.spec,
            "summary": result.summary,
        }

    return run


def table(*rows, header="time,agent,x,action,reward"):
    return "\n".join([header, *rows])


def assert_same_arrays(one, other):
    for key in one.keys() - {"spec", "summary"}:
        np.testing.assert_array_equal(one[key], other[key], err_msg=key)


def test_a_table_gives_its_spaces_and_its_steps(imported):
    data = imported(CLEAN)
    assert data["spec"].agents == ("pump_2", "pump_10") and data["spec"].action_sizes == (3,)
    assert data["obs"][0, :, 1].tolist() == [[1000.5 + t, 2.5] for t in range(4)]
    assert data["actions"][0, :, 0, 0].tolist() == [0, 1, 2]  # nothing shows what the fourth led to
    assert data["last_actions"][0, :, 0, 0].tolist() == [-1, 0, 1, 2]
    assert data["own_reward"][0, 1].tolist() == [-2.5, -10.5] and data["reward"][0].tolist() == [
        -12,
        -13,
        -14,
    ]
    assert data["truncated"][0].tolist() == [False, False, True] and not data["terminated"].any()
    assert "2 readings: level, flow" in data["summary"] and "a step every 1:00:00" in data["summary"]


@pytest.mark.parametrize(
    "saved",
    [
        lambda text: text.replace(",", ";").replace(".", ",").replace(";100", ";1.00").encode("utf-16"),
        lambda text: "Pumps, March\n\n" + text.replace("\n", "\r\n") + "\n,,,,,\n",
        lambda text: text.replace("2024-03-13", "13/03/2024").replace(HEADER, HEADER.upper()),
        lambda text: text.replace("-2.", "\u22122.").replace(",", " , "),
        lambda text: "\n".join([HEADER, *reversed(text.splitlines()[1:]), text]),
        lambda text: text.replace(":00,pump_10", ":00:07,pump_10").replace(":00,pump_2", ":00:00,pump_2"),
    ],
    ids=["german", "title", "day first", "typed", "unsorted and joined", "polled in turn"],
)
def test_other_ways_to_save_it_give_the_same(imported, saved):
    assert_same_arrays(imported(CLEAN), imported(saved(CLEAN)))


def test_parquet_and_a_compressed_file_give_the_same(imported, tmp_path):
    clean = imported(CLEAN)
    frame = pd.read_csv(tmp_path / "logs.csv", parse_dates=["time"])
    frame.insert(2, "seen", list(frame[["level", "flow"]].to_numpy()))
    frame.drop(columns=["level", "flow"]).set_index("time").to_parquet(tmp_path / "logs.parquet")
    assert_same_arrays(clean, imported(None, "logs.parquet"))
    assert_same_arrays(clean, imported(gzip.compress(CLEAN.encode()), "logs.csv.gz"))


def test_no_step_spans_a_gap(imported):
    data = imported(table(*(f"{t},a,{t},{t % 2},1" for t in (0, 1, 2, 3, 5, 6, 7, 20))))
    assert data["mask"].sum(axis=1).tolist() == [3, 2]
    assert data["obs"][:, :, 0, 0].tolist() == [[0, 1, 2, 3], [5, 6, 7, 0]]
    assert "2, the first after row 5" in data["summary"]


def test_an_absent_agent_neither_acts_nor_earns_and_its_value_bootstraps(imported):
    rows = [f"{t},a,1,1,1" for t in range(7)] + [f"{t},b,2,1,10" for t in (1, 2, 4)] + ["3,b,,,"]
    data = imported(table(*rows, "0,b,,,").replace("1,1,1", "1,0,1"))
    assert data["acting"][0, :, 1].tolist() == [0, 1, 1, 0, 1, 0, 0]
    assert data["alive"][0, :, 1].tolist() == [0, 1, 1, 1, 1, 0, 0]
    assert data["own_truncated"][0, :, 1].tolist() == [0, 0, 1, 0, 1, 0]
    assert data["reward"][0].tolist() == [1, 11, 11, 1, 11, 1]
    assert data["legal"][0, 3, 1].tolist() == [True, False] and not data["obs"][0, 3, 1].any()


@pytest.mark.parametrize("agents", [4, 6, 20])
def test_agents_that_are_polled_in_turn_without_a_rest_share_their_steps(imported, agents):
    late = np.random.default_rng(0).random((8, agents))
    rows = [f"{60 * (t + n / agents) + 2 * late[t, n]},m{n},{t},{t % 2},1" for t, n in np.ndindex(8, agents)]
    data = imported(table(*rows))
    assert data["acting"].all() and data["obs"][0, :, :, 0].tolist() == [[t] * agents for t in range(8)]


def test_a_mark_for_a_missing_value_is_no_word_where_a_blank_may_stand(imported):
    rows = ["0,a,low,heat,1", "1,a,high,cool,1", "2,a,low,NA,NA", "3,a,NA,NA,NA"]
    data = imported(table(*rows))
    assert_same_arrays(data, imported(table(*rows).replace("NA", "")))
    assert "NA" not in data["summary"]


def test_irregular_steps_keep_their_durations(imported):
    data = imported(
        table(*(f"{t},a,1,{t % 2},1" for t in (0, 3, 4, 9, 11, 18, 900, 902, 903, 907, 912, 918)))
    )
    assert data["info/dt"][..., 0].tolist() == [[3, 1, 5, 2, 7], [2, 1, 4, 5, 6]]


def test_episodes_end_as_the_table_says(imported):
    rows = ["A,0,1,0,1,0", "A,1,2,1,5,0", "B,0,3,0,1,0", "B,1,4,1,7,1", "C,0,5,1,2,1", "C,1,6,,,"]
    data = imported(table(*rows, header="day,time,x,action,reward,terminated"), episode="day")
    assert data["reward"].tolist() == [[1, 5], [1, 7], [2, 0]]
    assert data["terminated"].tolist() == [[0, 0], [0, 1], [1, 0]]
    assert data["obs"][:, :, 0, 0].tolist() == [[1, 2, 2], [3, 4, 4], [5, 6, 0]]


def test_one_agents_end_does_not_end_the_episode_of_another_that_is_away(imported):
    rows = ["1,0,a,1,0,1,0", "1,0,b,1,1,1,0", "1,1,a,1,0,1,1", "1,2,b,1,1,1,0", "1,3,b,1,1,1,1"]
    rows += ["2,0,a,1,0,1,0", "2,0,b,1,0,1,1", "2,1,a,1,0,1,1", "3,0,b,1,0,1,1"]
    data = imported(table(*rows, header="episode,time,agent,x,action,reward,terminated"))
    assert data["terminated"].tolist() == [[0, 0, 0, 1], [0, 1, 0, 0], [1, 0, 0, 0]]
    assert data["alive"][0, :4].tolist() == [[1, 1], [1, 1], [0, 1], [0, 1]]


@pytest.mark.parametrize(("column", "options"), [("terminated", {}), ("cost", {"record_info": "cost"})])
def test_rows_that_differ_only_in_a_flag_or_a_cost_are_no_copies(imported, column, options):
    rows = [f"{t},1,{t % 2},1,0" for t in range(5)] + ["2,1,0,1,1"]
    with pytest.raises(marl.InputError, match="row 7, column 'time': '2' is the time of another row"):
        imported(table(*rows, header=f"time,x,action,reward,{column}"), **options)


def test_an_action_that_an_agent_lacks_widens_no_bounds(imported):
    rows = [f"{t},a,1,{t % 2},{18.5 + t},1" for t in range(3)] + [f"{t},b,1,0,,1" for t in range(3)]
    data = imported(table(*rows, header="time,agent,x,fan,degrees,reward"), action=["fan", "degrees"])
    assert "degrees: an amount from 18.5 to 20.5" in data["summary"]


def test_a_rare_sign_is_no_misspelling_of_another(imported):
    data = imported(table(*(f"{t},a,1,{sign},1" for t, sign in enumerate("+-" + "=" * 20))))
    assert "0 is +, 1 is -, 2 is =" in data["summary"]


def test_files_whose_readings_differ_are_not_mixed(imported, tmp_path):
    for text in (CLEAN, CLEAN, CLEAN.replace("level", "heat"), CLEAN.replace("level,flow", "flow,level")):
        imported(text)
    assert len(DatasetFiles(tmp_path / "0.h5", tmp_path / "1.h5").lengths) == 2
    with pytest.raises(marl.InputError, match=r"2\.h5 has the reading 'heat' where .*0\.h5 has 'level'"):
        DatasetFiles(tmp_path / "0.h5", tmp_path / "2.h5")
    with pytest.raises(marl.InputError, match="order of the columns"):
        DatasetFiles(tmp_path / "0.h5", tmp_path / "3.h5")


def test_a_long_log_is_stored_in_pieces_that_lose_no_step(imported):
    data = imported(table(*(f"{t},a,{t},{t % 2},1" for t in range(1200))))
    assert data["mask"].sum(axis=1).tolist() == [500, 500, 199]
    assert data["obs"][0, 500, 0, 0] == data["obs"][1, 0, 0, 0] == 500


def test_words_flags_amounts_and_costs(imported):
    rows = ["0,idle,TRUE,fast,2.5,1,4,Ann", "1,busy,false,slow,7.5,1,5,Bo", "2,idle,TRUE,slow,5,1,6,Bo"]
    text = table(*rows, header="time,mode,open,gear,kw,reward,cost,who")
    data = imported(text, action=["gear", "kw"], ignore="who", record_info="cost")
    assert data["obs"][0, :, 0].tolist() == [[0, 1, 1], [1, 0, 0], [0, 1, 1]]
    assert data["actions"].ravel().tolist() == [0, 1] and data["controls"].ravel().tolist() == [-1, 1]
    assert data["info/cost"].ravel().tolist() == [4, 5]
    assert "mode=busy, mode=idle, open" in data["summary"] and "0 is fast, 1 is slow" in data["summary"]


def test_a_table_of_an_envs_episodes_is_what_collect_stores(imported, tmp_path):
    settings = {"env": PLANT, "env_args": {"hours": 12, "machines": 3}}
    collect("random", tmp_path / "played.hdf5", 3, settings=settings)
    with h5py.File(tmp_path / "played.hdf5") as file:
        played = {key: array[:] for key, array in file.items()}
    rows = [
        [week, t, f"machine_{n}", *played["obs"][week, t, n], *played["legal"][week, t, n]]
        + ([played["actions"][week, t, n, 0], played["own_reward"][week, t, n]] if t < 12 else [None, None])
        for week, t, n in np.ndindex(3, 13, 3)
    ]
    names = ["episode", "time", "agent", *"abcdefgh", "action_mask_0", "action_mask_1", "action_mask_2"]
    text = pd.DataFrame(rows, columns=[*names, "action", "reward"]).to_csv()
    played["legal"][:, -1] = True  # the masks beside final readings are not read
    del played["own_truncated"]
    assert_same_arrays(played, imported(text, **settings))


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("1001.5,0.5", "1001.5,ERR", r"1 of its 8 rows.*\n  row 4, column 'flow': 'ERR' is not a finite"),
        ("1001.5,0.5", ",0.5", "row 4, column 'level': the cell is empty"),
        ("1001.5,0.5", "1e99,0.5", "row 4, column 'level'"),
        ("0.5,1,-2.5", "0.5,,-2.5", "row 4, column 'action'"),
        ("0.5,1,-2.5", "0.5,,", "row 4, column 'action'"),
        ("01:00,pump_2", "25:00,pump_2", "row 4, column 'time'"),
        ("01:00,pump_2", "01:00,", "row 4, column 'agent'"),
        ("01:00,pump_2", "02:00,pump_2", r"row 4, .*\n  row 6, .*time of another row"),
    ],
)
def test_a_bad_row_is_named_or_on_request_skipped(imported, tmp_path, old, new, message):
    with pytest.raises(marl.InputError, match=message):
        imported(CLEAN.replace(old, new))
    assert [path.name for path in tmp_path.iterdir()] == ["logs.csv"]
    assert not imported(None, skip_bad_rows=True)["acting"][0, 1, 0]


@pytest.mark.parametrize(
    ("text", "options", "message"),
    [
        (CLEAN, {"reward": "rewrd"}, "no column 'rewrd'. Did you mean 'reward'"),
        (CLEAN.replace("agent", "pump"), {}, "rows 2 and 3 do.*--agent"),
        (
            CLEAN.replace("2024-03-13", "02/03/2024").replace("02/03/2024 03", "03/03/2024 03"),
            {},
            "--time-format",
        ),
        (CLEAN.replace("flow", "Level"), {}, "twice"),
        (CLEAN + ",9", {}, "line 9"),
        (HEADER, {}, "no rows"),
        ("", {}, "logs.csv"),
        (table("0;a;1.250;0;1", "1;a;2.500;1;1", header="time;agent;x;action;reward"), {}, "grouped number"),
        (CLEAN, {"env": PLANT}, "observe 8 numbers, and the table has 2"),
        (
            table("0,1,2,3,4,2,1", "1,1,2,3,4,0,1", header="time,a,b,c,d,action,reward"),
            {"env": "CartPole-v1"},
            "row 2",
        ),
        (CLEAN, {"frame_stack": 2}, "would be ignored"),
    ],
    ids=range(11),
)
def test_a_table_that_would_be_misread_is_refused(imported, text, options, message):
    with pytest.raises(marl.InputError, match=message):
        imported(text, **options)


def test_words_that_elsewhere_are_flags_or_gaps_stay_words_among_other_words(imported):
    data = imported(table("0,a,off,none,1", "1,a,off,service,1", "2,a,heat,none,1", "3,a,off,none,1"))
    assert data["actions"].ravel().tolist() == [0, 1, 0] and "0 is none, 1 is service" in data["summary"]
    assert data["obs"][0, :, 0, 0].tolist() == [0, 0, 1, 0] and "x=heat, x=off" in data["summary"]


def test_a_stray_spelling_makes_no_new_agent(imported):
    rows = [f"{t},{'Pump A.' if t == 5 else 'pump a'},1,{t % 2},1" for t in range(20)]
    with pytest.raises(marl.InputError, match=r"row 7, .*misspelling of 'pump a'"):
        imported(table(*rows))


def test_the_command_says_what_it_found_and_never_overwrites(cli, tmp_path):  # noqa: F811
    (tmp_path / "logs.csv").write_text(CLEAN.replace("agent", "pump"))
    line = ("import", "logs.csv", "--agent", "pump", "--out", "logs.h5")
    status, output, _ = cli(*line)
    assert status == 0 and "pump_2, pump_10" in output and "Wrote 3 steps" in output
    assert cli(*line)[0] == 2


@pytest.mark.filterwarnings("ignore::UserWarning")
def test_a_minari_dataset_is_read_by_its_id_or_its_folder(imported, tmp_path, monkeypatch):
    import minari
    from minari.data_collector import EpisodeBuffer

    monkeypatch.setenv("MINARI_DATASETS_PATH", str(tmp_path))
    episode = EpisodeBuffer(
        observations={"at": np.arange(6, dtype=np.float32).reshape(3, 2), "gear": np.array([0, 1, 1])},
        actions=np.array([[0], [3]], np.float32),
        rewards=[1.0, 2.0],
        terminations=[False, True],
        truncations=[False, False],
    )
    spaces = gymnasium.spaces
    seen = spaces.Dict(at=spaces.Box(0, 9, (2,)), gear=spaces.Discrete(2))
    minari.create_dataset_from_buffers(
        "cart/slow-v0", [episode], observation_space=seen, action_space=spaces.Box(0, 4)
    )
    data = imported(None, "cart/slow-v0")
    assert data["obs"][0, :, 0].tolist() == [[0, 1, 1, 0], [2, 3, 0, 1], [4, 5, 0, 1]]
    assert data["controls"].ravel().tolist() == [-1, 0.5] and data["terminated"].tolist() == [[False, True]]
    assert marl.import_dataset("cart/slow-v0", tmp_path / "by_id.h5").steps == 2
    with pytest.raises(marl.InputError, match="minari download"):
        marl.import_dataset("cart/fast-v0", tmp_path / "none.h5")


def write_vault(path, arrays, length):
    """Flashbax's layout: a Zarr array for each leaf, all in one OCDBT store."""
    import tensorstore

    for name, array in (
        {f"{key}.": x for key, x in arrays.items()} | {"vault_index": np.array([length])}
    ).items():
        spec = {"driver": "zarr", "kvstore": {"driver": "ocdbt", "base": f"file://{path}", "path": name}}
        tensorstore.open(spec, dtype=array.dtype, shape=array.shape, create=True).result().write(
            array
        ).result()
    structure = {key: "" for key in arrays if "." not in key} | {"infos": {"state": "", "legals": ""}}
    (path / "metadata.json").write_text(json.dumps({"version": 1.2, "structure_shape": structure}))


def test_a_vault_is_cut_into_its_episodes(imported, tmp_path):
    steps = np.arange(1, 13, dtype=np.float32).reshape(2, 6, 1) + np.zeros(2, np.float32)
    arrays = {
        "observations": steps[..., None].repeat(3, axis=-1),
        "actions": (steps % 2).astype(np.int32),
        "rewards": steps,
        "terminals": steps == 2,
        "truncations": steps == 9,
        "infos.state": steps,
        "infos.legals": np.ones((2, 6, 2, 4), np.float32),
    }
    arrays["observations"][0, 3:, 1] = arrays["infos.legals"][0, 3:, 1, 1:] = 0
    write_vault(tmp_path / "3m.vlt/Good", arrays, length=5)
    data = imported(None, "3m.vlt/Good")
    assert data["reward"].tolist() == [[1, 2, 0], [3, 4, 5], [7, 8, 9], [10, 11, 0]]
    assert data["terminated"].any(axis=1).tolist() == [True, False, False, False]
    assert data["alive"][1, :, 1].tolist() == [True, False, False, False]
    assert data["spec"].action_sizes == (4,) and data["state"][2, :, 0].tolist() == [7, 8, 9, 9]
    with pytest.raises(marl.InputError, match=r"Give one of: .*Good"):
        imported(None, "3m.vlt")
