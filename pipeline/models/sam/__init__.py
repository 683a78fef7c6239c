"""segment-anything on small crops."""
