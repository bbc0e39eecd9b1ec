"""Calls become spectrograms, distances, neighbours and maps. Nothing here sees a label."""
