"""The paper: partitions, the networks built from them, their proofs and their files."""
