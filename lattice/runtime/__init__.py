"""Rendering, compiling, caching and launching kernels, and the memory they work on."""
