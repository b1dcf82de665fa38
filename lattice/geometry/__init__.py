"""Extents, layouts, and where each site of a field lies in memory."""
