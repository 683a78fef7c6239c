"""The `doan` command: argument parsing only. No stage depends on it."""
