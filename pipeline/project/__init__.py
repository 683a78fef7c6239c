"""Creating DVC projects from presets, and running sweeps in them."""
