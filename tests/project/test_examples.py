import re
import subprocess
import sys
from pathlib import Path

import numpy as np

import sepcore
from sepcore._cli import demo, main

EXAMPLES = Path(__file__).parents[2] / "examples"


def run_example(name, tmp_path, header, *columns):
    np.savetxt(tmp_path / "data.csv", np.column_stack(columns), delimiter=",", header=header, comments="")
    return subprocess.run(
        [sys.executable, EXAMPLES / name, tmp_path / "data.csv"], capture_output=True, text=True
    )


def test_memory_cells(tmp_path):
    done = run_example("memory_cells.py", tmp_path, "level,readout", [0, 0, 1, 1, 2], [2, 10, 20, 30, 34])
    assert "cuts at [15.0, 32.0]" in done.stdout and done.stdout.count(": 0 errors") == 2
    assert "no gaps" in run_example("memory_cells.py", tmp_path, "level,readout", [0, 0, 1], [2, 9, 8]).stderr
    assert "must name the columns" in run_example("memory_cells.py", tmp_path, "a,b", [0], [2]).stderr


def test_qam_receiver(tmp_path):
    rng = np.random.default_rng(0)
    symbol = rng.integers(16, size=4020)
    sent = (2 * (symbol // 4) - 3) + 1j * (2 * (symbol % 4) - 3)
    received = np.convolve(sent, [0.3j, 1j, 0.2], "same") + rng.normal(0, 0.05, len(sent))
    done = run_example("qam_receiver.py", tmp_path, "i,q,symbol", received.real, received.imag, symbol)
    assert ": 0 errors in the 2,000 symbols" in done.stdout and "2,000 rows are in the support" in done.stdout


def test_soft_decoding():
    done = subprocess.run([sys.executable, EXAMPLES / "soft_decoding.py"], capture_output=True, text=True)
    rates = np.loadtxt(done.stdout.splitlines()[1:])
    assert len(rates) == 4 and (rates[:, 3] < rates[:, 2] / 2).all() and (rates[:, 2] < rates[:, 1]).all()


def test_demo(monkeypatch, capsys):
    monkeypatch.setattr(demo, "_ROWS", 60_000)
    assert main(["demo"]) == 0
    printed = capsys.readouterr().out
    assert re.findall(r"(\d) layers, (\S+) parameters", printed) == [("2", "422"), ("4", "2,898")]
    errors = [float(error) for error in re.findall(r"worst error +(\S+)", printed)]
    assert len(errors) == 2 and all(0 < error <= 0.01 for error in errors)
    noise = [float(share) for share in re.findall(r"noise makes (\S+)% wrong", printed)]
    assert len(noise) == 5 and all(0.2 < share < 3 for share in noise) and "NumPy: the same" in printed
    assert sepcore.backend() in printed and "NumPy" in printed


def test_a_spreadsheet_error_is_not_taken_for_a_comment(tmp_path):
    (tmp_path / "data.csv").write_text("readout;level;note\n1;0;ok\n\n#N/A;0;\n9;1;\n")
    command = [sys.executable, EXAMPLES / "memory_cells.py", tmp_path / "data.csv"]
    assert "line 4 is ['#N/A'" in subprocess.run(command, capture_output=True, text=True).stderr


def test_the_picture(tmp_path):
    subprocess.run([sys.executable, EXAMPLES / "picture.py", tmp_path / "grid.png"], check=True)
    assert (tmp_path / "grid.png").read_bytes().startswith(b"\x89PNG")


def test_photon_numbers(tmp_path):
    heights = np.random.default_rng(0).normal(np.repeat([0, 1, 2], [300, 200, 100]), 0.08)
    done = run_example("photon_numbers.py", tmp_path, "pc1", heights)
    assert re.findall(r"(?m)^ +(\S+) +\S+ +(\d+)$", done.stdout) == [
        ("0", "300"),
        ("1", "200"),
        ("2+", "100"),
    ]


def test_tracking_receiver(tmp_path):
    rng = np.random.default_rng(0)
    sent = rng.integers(8, size=(2, 8300))
    done = run_example(
        "tracking_receiver.py", tmp_path, "i,q,tx_i,tx_q", *rng.normal(2 * sent - 7, 0.15), *sent
    )
    fixed, tracking = map(int, done.stdout.split()[-2:])
    assert fixed > 500 and tracking == 0 and not done.stderr


def test_qubit_readout(tmp_path):
    rng = np.random.default_rng(1)
    state = rng.integers(2, size=6000)
    from_file = run_example(
        "qubit_readout.py", tmp_path, "i,q,state", *rng.normal([3 * state, 0 * state]), state
    )
    generated = subprocess.run(
        [sys.executable, EXAMPLES / "qubit_readout.py"], capture_output=True, text=True
    )
    for done in from_file, generated:
        _, truth, counted, corrected = np.loadtxt(done.stdout.splitlines()[2:-1]).T
        assert np.abs(corrected - truth).max() < np.abs(counted - truth).max() / 2 and not done.stderr
        before, after = map(float, re.findall(r"([\d.]+)%", done.stdout)[1:])
        assert after < before
