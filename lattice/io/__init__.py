"""Reads fields from files."""

from lattice.io.gauge import read_gauge

__all__ = ["read_gauge"]
