"""sepcore."""
