"""What the learners share: checks on their input, weights, grids, margins and valleys."""
