"""Ranking metrics, verification rates and re-ranking."""
