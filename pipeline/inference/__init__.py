"""The commands that use a trained model outside a project."""
