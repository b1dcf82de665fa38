"""Products of a few long vectors: inner products, updates and orthonormalisation."""
