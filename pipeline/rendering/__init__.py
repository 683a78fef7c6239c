"""HTML pages, contact sheets and score tables. They work without the `pipeline` extra."""
