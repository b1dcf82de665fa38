"""Lattices and the fields on them."""
