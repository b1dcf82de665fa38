"""The CUDA back end, and the only importer of PyCUDA."""
