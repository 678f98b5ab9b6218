"""Defaults that the command's help shows, and so must not wait for any library."""

MAX_HOURS = 7 * 24
