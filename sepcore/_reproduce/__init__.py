"""The experiments behind `sepcore reproduce`. Each module has ``run()``, which computes a `Result`."""

from sepcore._reproduce import generalisation, grid, mixtures, saturation, simulation

EXPERIMENTS = {
    "simulation": simulation.run,
    "saturation": saturation.run,
    "grid": grid.run,
    "generalisation": generalisation.run,
    "mixtures": mixtures.run,
}
