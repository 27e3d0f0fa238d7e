"""Proposes slabs and grids that the rows themselves show, by their gaps or their exact labels."""
