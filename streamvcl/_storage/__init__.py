"""The file format and its migrations. It knows what objects hold, and not what they do."""
