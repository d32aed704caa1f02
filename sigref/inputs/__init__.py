"""Input generation for specs, sampled sweeps and exported vectors."""
