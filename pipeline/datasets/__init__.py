"""Re-identification datasets: their layouts on disk, their checks and their packed form."""
