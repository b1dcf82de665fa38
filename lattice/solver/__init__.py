"""The conjugate gradient solver."""
