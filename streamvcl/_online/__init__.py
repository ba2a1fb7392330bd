"""Chunks, short-term evidence and changes of concept. It does not know how a chunk is fitted."""
