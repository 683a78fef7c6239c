"""Helpers that every stage uses. An edit here reruns every stage, so keep it small."""
