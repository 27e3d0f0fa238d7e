"""`sepcore reproduce`. The two slow experiments run on fewer sizes and noise levels here."""

import math
import re
import sys

import numpy as np
import pytest
from matplotlib.image import imread
from scipy.stats import norm

from sepcore._cli import main
from sepcore._reproduce import EXPERIMENTS, generalisation, grid, mixtures, saturation, simulation
from sepcore._reproduce.result import WIDTH, ResultTable


@pytest.fixture(autouse=True)
def _smaller(monkeypatch):
    monkeypatch.setattr(generalisation, "SIZES", (600,))
    monkeypatch.setattr(mixtures, "NOISES", (0.5,))


def by_name(table):
    return {name: dict(zip(table.header[1:], cells, strict=True)) for name, *cells in table.rows}


def number(cell):
    return float(cell.replace(",", "").rstrip("%"))


def test_a_table_is_aligned():
    assert str(ResultTable("Caption.", ["", "n"], [["one", "1"], ["many", "100"]])).splitlines() == [
        "Caption.",
        "",
        "          n",
        "  ----  ---",
        "  one     1",
        "  many  100",
    ]


def test_the_simulation_matches_the_talk_and_base_10_fails():
    _, half, small = map(by_name, simulation.run().tables)
    assert (half["base 10"]["scale"], half["natural log"]["scale"]) == ("11.02", "25.38")
    for name in "tight", "base 10", "natural log":
        assert (half[name]["beyond epsilon"], half[name]["accuracy"]) == ("0", "100.00%")
        assert (number(small[name]["beyond epsilon"]) > 0) == (name == "base 10")
        assert number(small[name]["worst error"]) <= number(small[name]["proven bound"])
    assert number(small["base 10"]["worst error"]) == pytest.approx(0.057, abs=1e-3)


def test_the_numbers_follow_the_settings(monkeypatch):
    monkeypatch.setattr(simulation, "MARGIN", 0.05)
    row = by_name(simulation.run().tables[0])["scale, with the logarithm in base 10"]
    assert row == {"talk": "11.02", "ours": "22.04"}


def test_units_saturate_as_the_sigmoid_says():
    for row in list(by_name(saturation.run().tables[0]).values())[:-1]:
        at_the_margin = 1 / (1 + math.exp(0.1 * number(row["scale"])))
        assert number(row["distance"]) == pytest.approx(at_the_margin, rel=0.02)


def test_the_grid_keeps_the_lemma_and_the_counts():
    lemma, counts = grid.run().tables
    intervals, margin, worst, bound, accuracy = (number(row[2]) for row in lemma.rows)
    assert (intervals, accuracy) == (20, 100)
    assert 1 / (4 * math.sqrt(2)) <= margin <= 1 / (2 * math.sqrt(2))
    assert 0 < worst <= bound <= 0.5
    assert [row[1:] for row in counts.rows[:2]] == [["142", "142"], ["164", "164"]]


def test_generalisation():
    accuracy, parameters, alternating, _ = (
        {name: row["n = 600"] for name, row in by_name(table).items()}
        for table in generalisation.run().tables
    )
    assert accuracy["ours, partition given"] == "100.0%"
    for name in "ours, partition fitted", "Zhang, true direction", "Valavi-Ramadge":
        assert number(accuracy[name]) > 98
    assert number(accuracy["Zhang, random direction"]) < 20
    assert (parameters["Zhang, random direction"], parameters["Valavi-Ramadge"]) == ("1,210", "50")
    assert parameters["trained MLP"] == f"{11 * 100 + 101 * 20:,}"
    assert alternating["Valavi-Ramadge"] == "n/a"


def test_ctrl_c_stops_the_training_of_the_mlp(monkeypatch):
    def interrupt(*arguments):
        raise KeyboardInterrupt

    monkeypatch.setattr("sklearn.neural_network.MLPClassifier._backprop", interrupt)
    with pytest.raises(KeyboardInterrupt):
        generalisation._mlp()(np.eye(4), [0, 1, 0, 1])


@pytest.mark.parametrize("noise", [0.25, 0.5, 1.0])
def test_the_bayes_error_of_qam_is_the_textbooks(noise):
    means, shapes, labels = mixtures.qam16()
    textbook = 1 - (1 - 1.5 * norm.sf(1 / noise)) ** 2
    assert mixtures.bayes_error(means, shapes * noise**2, labels) == pytest.approx(textbook, rel=1e-3)


def test_computed_simulated_and_bayes_errors_agree():
    for table in mixtures.run().tables:
        computed, simulated, standard_error, bayes = map(number, table.rows[0][2:])
        assert abs(computed - simulated) < 4 * standard_error
        assert 0.999 * bayes <= computed < 2 * bayes


def test_the_command_draws_every_experiment(tmp_path, capsys):
    assert main(["reproduce", "--plots", str(tmp_path / "new" / "plots")]) == 0
    printed = capsys.readouterr().out
    assert len(re.findall("^=+$", printed, re.MULTILINE)) == len(EXPERIMENTS)
    assert printed.isascii() and max(map(len, printed.splitlines())) <= WIDTH
    pictures = {path.name: imread(path) for path in (tmp_path / "new" / "plots").iterdir()}
    assert set(pictures) == {f"{name}.png" for name in EXPERIMENTS}
    assert all(picture.std() > 0.05 for picture in pictures.values())


def test_the_command_needs_no_extra(monkeypatch, capsys, tmp_path):
    monkeypatch.delitem(mixtures.MIXTURES, "Pinwheel")
    for name in {"sklearn", "matplotlib", *sys.modules}:
        if name.partition(".")[0] in ("sklearn", "matplotlib"):
            monkeypatch.setitem(sys.modules, name, None)
    assert main(["reproduce"]) == 0
    assert "scikit-learn is not installed" in " ".join(capsys.readouterr().out.split())

    assert main(["reproduce", "--plots", str(tmp_path / "plots")]) == 1
    printed = capsys.readouterr()
    assert "[plot]" in printed.err and not printed.out and not list(tmp_path.iterdir())
