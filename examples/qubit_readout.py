"""Tell a qubit's states apart, and estimate their populations: python examples/qubit_readout.py [SHOTS.csv]

The file has the columns `i`, `q` and `state`, the number of the state that was prepared. With no file, three
overlapping states are generated. Half of the shots calibrate the readout. An experiment is then drawn from
the other half, mostly from the first state, so that its true populations are known.
"""

import sys

import numpy as np
from measurements import read_columns

import sepcore


def generated(rng, n_shots=12_000):
    state = rng.integers(3, size=n_shots)
    return np.array([0, 3.6, 1.8 + 3.1j])[state] + rng.normal(size=(n_shots, 2)) @ [1, 1j], state


def measured(path):
    i, q, state = read_columns(path, "i", "q", "state")
    return i + 1j * q, state


def main(path=None):
    rng = np.random.default_rng(0)
    shots, state = measured(path) if path else generated(rng)
    known, held_out = np.array_split(rng.permutation(len(state)), 2)

    p = sepcore.fit(shots[known], state[known]).partition
    readout = sepcore.calibrate(p, shots[known], state[known])
    assignment = p.confusion(shots[held_out], state[held_out])
    print(f"assignment fidelity {np.mean(assignment.diagonal() / assignment.sum(axis=1)):.2%}")

    run = held_out[(state[held_out] == p.classes[0]) | (rng.uniform(size=len(held_out)) < 0.15)]
    truth = np.mean(state[run, None] == p.classes, axis=0)
    counted = p.count(shots[run], by="class") / len(run)
    print("state   prepared   counted   corrected")
    for row in zip(p.classes, truth, counted, readout.proportions(shots[run]), strict=True):
        print("{:5g}   {:8.3f}   {:7.3f}   {:9.3f}".format(*row))

    drifted = shots[held_out] + 0.2 * (shots - shots.mean()).std()
    errors = [np.mean(q.predict(drifted) != state[held_out]) for q in (p, sepcore.refit(p, drifted))]
    print("after a shift of the readings, {:.2%} are wrong; after a blind refit, {:.2%}".format(*errors))


if __name__ == "__main__":
    main(*sys.argv[1:]) if len(sys.argv) <= 2 else sys.exit(__doc__)
