"""Slice sums: planning, running and explaining them."""
