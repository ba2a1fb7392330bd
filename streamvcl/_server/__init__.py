"""A model over HTTP. It knows only the library's public names."""
