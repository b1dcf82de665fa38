"""Slice sums and whole-field reductions: planning, running and explaining them."""
