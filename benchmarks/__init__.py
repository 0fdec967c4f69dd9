"""Measures `tk` beside its peers, on generated inputs, and checks every answer that it times."""
