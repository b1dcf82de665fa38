"""The pieces that kernels are generated from: loads, index maps and argument structures."""
