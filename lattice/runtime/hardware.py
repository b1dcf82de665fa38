"""What is the same on every NVIDIA GPU."""

WARP = 32
CACHE_LINE = 128
