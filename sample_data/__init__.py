"""A small synthetic cluster as raw files in real formats, and the generator that writes them."""
