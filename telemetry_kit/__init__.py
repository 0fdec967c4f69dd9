"""Energy accounting for HPC and AI clusters."""
