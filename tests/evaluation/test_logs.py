"""Logs from other tools, clean and as people save them."""

import numpy as np
import pandas as pd
import pytest
from tensorboardX import SummaryWriter
from tensorboardX.proto.summary_pb2 import Summary

from slippery_envs.evaluation import curve_bands, seed_scores
from tests.evaluation.invented import refusal, scored, slippery

CLEAN = "method,seed,step,return\nppo,0,1000,-1.5\nppo,0,2000,4500.5\nppo,0,3000,1.0\nppo,1,1000,0\nppo,1,3000,10\n"
SEMICOLONS = CLEAN.replace(",", ";")
MONITOR = '#{"t_start": 100.0, "env_id": "Ant-v4"}\nr,l,t\r\n10.0,5,1.0\r\n30.0,7,3.0\r\n'
SAVED = {
    "tabs": CLEAN.replace(",", "\t"),
    "decimal commas": SEMICOLONS.replace(".", ","),
    "thousands": SEMICOLONS.replace(".", ",").replace("000", ".000").replace("4500", "4.500"),
    "quoted thousands": CLEAN.replace("4500.5", '"4,500.5"'),
    "letter case": CLEAN.replace("method,seed,step,return", "Method, SEED ,Step,Return").replace("ppo,1", "PPO,1"),
    "title and empty rows": "Return, by seed\n\n" + CLEAN.replace("\n", "\n,,,\n\n"),
    "windows": CLEAN.replace("\n", "\r\n").encode("utf-8-sig"),
    "western": f"Résumé\n{CLEAN}".encode("cp1252"),
    "old mac": CLEAN.replace("\n", "\r"),
    "unicode text": CLEAN.replace(",", "\t").encode("utf-16"),
    "concatenated twice": CLEAN + CLEAN,
    "reversed": "\n".join([CLEAN.split()[0], *CLEAN.split()[:0:-1]]),
    "index and spare column": "".join(f"{index or ''},{line},\n" for index, line in enumerate(CLEAN.split())),
    "other numbers": CLEAN.replace("3000", "3E+03").replace("ppo,1,", "ppo,1.0,").replace("-", "\N{MINUS SIGN}"),
    "blank returns": CLEAN + "ppo,1,4000,\nppo,1,5000,NA\n",
}


def write(path, content):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(content.encode() if isinstance(content, str) else content)
    return path


def by_seed(*words):
    """Each method's seeds, as seed, average, final, peak and the peak's step."""
    keys = ("seed", "average", "final", "peak", "peak_step")
    return {name: [[seed[key] for key in keys] for seed in entry["by_seed"]] for name, entry in scored(*words).items()}


@pytest.mark.parametrize("form", ["clean", *SAVED])
def test_a_table_scores_the_same_however_it_was_saved(tmp_path, form):
    path = write(tmp_path / "results.csv", SAVED.get(form, CLEAN))
    assert by_seed(path) == {"ppo": [[0, 1500, 1, 4500.5, 2000], [1, 5, 10, 10, 3000]]}


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (
            "step;return\n1;1,234\n",
            "line 2: '1,234' could hold a decimal mark or a thousands separator. Give --decimal",
        ),
        ("step,return\n1,2\n2,oops\n", "line 3: 'oops' in column 'return' is not a number"),
        ("step,return\n1,2\n2,3,4\n", "line 3: the header in line 1 has 2 cells, and this line 3"),
        ("seed,step,return\n0,1,2\nMean,1,2\n", "line 3: 'Mean' in column 'seed' marks a summary"),
        ("step,return\n1,2\n,3\n", "line 3: the return needs a step"),
        ("seed,step,return\n,1,2\n", "line 2: the cell in column 'seed' is empty"),
        ("step,reward,score\n1,2,3\n", "'reward', 'score' could each hold the return. Name one with --return-column"),
        ("step,return,return\n1,2,3\n", "Rename or remove one"),
        ("_step,env/frames,return\n0,50,3\n", "--step-column"),
        ("step,return\n1,2\n1,3\n", "--repeated-steps"),
        ("step,return\n1,\n", "no returns"),
        ("step,return\n", "no returns"),
        ("step,return\n1,nan\n", "0 finite returns"),
        ("\n", "empty"),
        (b"PK\3\4\0\0\x81", "not a text table"),
    ],
)
def test_a_broken_or_ambiguous_table_is_named_with_its_cause(tmp_path, content, message):
    output = refusal("score", write(tmp_path / "log.csv", content))
    assert "log.csv" in output
    assert message in output


def test_options_settle_ambiguity(tmp_path):
    path = write(tmp_path / "log.csv", "who;n;x;y\nsac;3;1;1,000\nsac;3;1;3,000\n")
    names = ["--method-column", "who", "--seed-column", "n", "--step-column", "X", "--return-column", "y"]
    assert by_seed(path, *names, "--decimal", ",", "--repeated-steps", "mean") == {"sac": [[3, 2, 2, 2, 1]]}
    assert by_seed(path, *names, "--decimal", ".", "--repeated-steps", "last") == {"sac": [[3, 3000, 3000, 3000, 1]]}
    assert "no column 'z'" in refusal("score", path, "--step-column", "z")


def test_logs_are_never_ranked_and_collapse_only_by_a_given_rule(tmp_path):
    rows = [f"a,{seed},{step},{9 - 8 * (seed < 2 < step)}" for seed in range(6) for step in range(1, 7)]
    path = write(tmp_path / "log.csv", "\n".join(["method,seed,step,return", *rows]))
    assert (scored(path)["a"]["rank"], scored(path)["a"]["collapses"]["count"]) == (None, None)
    assert scored(path, "--collapse-drop", 8, "--collapse-steps", 3)["a"]["collapses"]["count"] == 2
    assert "no run records" in refusal("leaderboard", path, "--out", tmp_path / "out")


def test_a_coarse_log_gives_no_count(tmp_path):
    rule = [write(tmp_path / "log.csv", CLEAN), "--collapse-drop", 8, "--collapse-steps", 500]
    assert scored(*rule)["ppo"]["collapses"]["count"] is None
    assert "too coarse" in slippery("score", *rule).stdout


def test_diverged_and_short_seeds_are_said(tmp_path):
    notes = str(scored(write(tmp_path / "log.csv", CLEAN + "ppo,2,1000,3\nppo,2,2000,NaN\n"))["ppo"]["notes"])
    assert "the first at step 2,000: it may have diverged (seed 2)" in notes
    assert "ends at step 1,000, short of the longest run's 3,000 (seed 2)" in notes


def test_runs_that_no_known_column_tells_apart_are_said(tmp_path):
    path = write(tmp_path / "log.csv", "repeat,step,return\nx,10,1\nx,20,1\ny,11,5\ny,21,5\n")
    assert "--seed-column" in str(scored(path)["log"]["notes"])


def test_environments_are_scored_apart_but_stages_of_one_run_are_not(tmp_path):
    assert list(scored(write(tmp_path / "a.csv", "task,step,return\nwalk,1,1\nrun,1,2\n"))) == [
        "logs: run/a",
        "logs: walk/a",
    ]
    assert list(scored(write(tmp_path / "a.csv", "task,step,return\nwalk,1,1\nrun,2,2\n"))) == ["a"]


@pytest.mark.parametrize(
    ("paths", "seeds"),
    [
        ("ppo/seed_1/progress.csv ppo/seed_2/progress.csv sac/seed_1/progress.csv", {"ppo": [1, 2], "sac": [1]}),
        ("PPO_1/progress.csv PPO_2/progress.csv", {"PPO": [1, 2]}),
        ("ppo/3/progress.csv ppo/4/progress.csv", {"ppo": [3, 4]}),
        ("ppo-seed3.csv ppo-seed4.csv", {"ppo": [3, 4]}),
        ("Ant__ppo__7__1700000000/progress.csv Ant__ppo__8__1700000009/progress.csv", {"Ant__ppo": [7, 8]}),
        ("width_32.csv width_64.csv", {"width_32": [0], "width_64": [0]}),
    ],
)
def test_paths_name_methods_and_seeds(tmp_path, paths, seeds):
    for index, path in enumerate(paths.split()):
        write(tmp_path / path, f"time/fps,rollout/ep_rew_mean,eval/mean_reward,time/total_timesteps\n9,{index},,64\n")
    assert {name: [row[0] for row in rows] for name, rows in by_seed(tmp_path).items()} == seeds
    assert scored(tmp_path, "--method", "mine")["mine"]["seeds"] == len(paths.split())


def test_monitor_files_of_one_run_merge_by_time(tmp_path):
    path = write(tmp_path / "ppo" / "0.monitor.csv", MONITOR)
    assert by_seed(path) == {"ppo": [[0, 20, 30, 30, 12]]}
    write(tmp_path / "ppo" / "1.monitor.csv", '#{"t_start": 101.5}\nr,l,t\n80.0,100,0.5\n')
    assert by_seed(tmp_path) == {"ppo": [[0, 40, 30, 80, 105]]}
    assert by_seed(tmp_path, "--smooth", 2) == {"ppo": [[0, 50, 55, 55, 112]]}


@pytest.mark.parametrize(
    ("content", "place"),
    [
        (MONITOR + "1.0,5,4.0-2.0,6,5.0\n", "line 5"),
        (MONITOR + "1.0,5\n", "line 5"),
        (MONITOR + "1.0,5.5,4.0\n", "line 5"),
        (MONITOR + MONITOR, "line 7"),
        (MONITOR.replace("r,l,t\r\n", ""), "line 2: the header r,l,t"),
    ],
)
def test_a_damaged_monitor_file_is_named_with_its_line(tmp_path, content, place):
    assert f"monitor.csv, {place}" in refusal("score", write(tmp_path / "monitor.csv", content))


def test_evaluations_and_the_choice_among_a_runs_logs(tmp_path):
    folder = write(tmp_path / "ppo" / "monitor.csv", MONITOR).parent
    np.savez(folder / "evaluations.npz", timesteps=[10, 20], results=[[1, 7], [2, 2]])
    assert "--only evaluations or --only monitor" in refusal("score", folder)
    assert by_seed(folder, "--only", "evaluations") == {"ppo": [[0, 3, 2, 4, 10]]}


def test_pickled_evaluations_are_refused(tmp_path):
    np.savez(tmp_path / "evaluations.npz", timesteps=[1], results=np.array([{}], dtype=object))
    assert "allow_pickle=False" in refusal("score", tmp_path)


def test_weights_and_biases_exports(tmp_path):
    history = write(tmp_path / "history.csv", "_step,loss,charts/episodic_return\n0,1,\n5,1,2\n9,1,\n")
    assert by_seed(history) == {"history": [[0, 2, 2, 2, 5]]}
    header = ",".join(f'"ppo-seed{seed} - gain{end}"' for seed in (1, 2) for end in ("", "__MIN", "__MAX"))
    chart = write(tmp_path / "chart.csv", f'"Step",{header}\n"1","2","2","2","","",""\n"2","4","4","4","8","8","8"\n')
    assert by_seed(chart) == {"ppo": [[1, 3, 4, 4, 2], [2, 8, 8, 8, 2]]}


def test_tensorboard_events(tmp_path):
    with SummaryWriter(str(tmp_path / "PPO_1"), flush_secs=0.05) as writer:
        writer.add_scalar("train/loss", 9, 10)
        writer.add_scalar("rollout/ep_rew_mean", 1.5, 10)
        tensor = Summary.Value(
            tag="rollout/ep_rew_mean", tensor={"dtype": 1, "tensor_content": np.float32(2.5).tobytes()}
        )
        writer.file_writer.add_summary(Summary(value=[tensor]), 20)
    assert by_seed(tmp_path) == {"PPO": [[1, 2, 2.5, 2.5, 20]]}
    assert by_seed(tmp_path, "--tag", "train/loss") == {"PPO": [[1, 9, 9, 9, 10]]}

    (path,) = (tmp_path / "PPO_1").iterdir()
    content = path.read_bytes()
    path.write_bytes(content[:-3])
    assert "middle of an event" in slippery("score", path).stderr
    path.write_bytes(content.replace(np.float32(1.5).tobytes(), np.float32(7).tobytes()))
    assert "damaged at byte" in refusal("score", path)


def test_a_dataframe_is_scored_like_a_file():
    frame = pd.DataFrame({"method": "a", "seed": [0, 0, 0, 1, 1], "step": [0, 5, 10, 0, 10]})
    frame["return"] = [0.1, np.nan, 1 / 3, 2, 4]
    assert seed_scores(frame)["final"].tolist() == [1 / 3, 4]
    frame.loc[4, "step"] = 20
    assert curve_bands(frame).iloc[-1][["step", "iqm"]].tolist() == pytest.approx([10, (1 / 3 + 3) / 2])
