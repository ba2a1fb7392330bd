"""Rows, frames and labels to and from arrays. Bad input is refused before anything changes."""
