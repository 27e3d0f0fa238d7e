"""sepcore against plain C loops, each compiled for one model, and beside the memory floor."""
