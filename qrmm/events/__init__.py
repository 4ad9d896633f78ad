"""Collision events: the container, readers, selection, reconstruction and the generator."""
