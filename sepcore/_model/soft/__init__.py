"""How a Mixture's soft decisions are computed. `methods.py` puts the other modules together."""
