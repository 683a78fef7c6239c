"""Object detectors for photographs."""
