"""The widest margin of a grid whose cells are known."""
