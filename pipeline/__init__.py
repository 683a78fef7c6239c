"""The workflow: parameters, dataset layouts, the seven stages and the `doan` command."""
