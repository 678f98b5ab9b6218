"""Identities, counts and line crossings in a video from a moving drone."""
