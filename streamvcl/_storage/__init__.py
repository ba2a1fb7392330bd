"""The file format and its migrations. Nothing here knows how anything is computed."""
