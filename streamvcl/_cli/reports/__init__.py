"""`inspect` and `score`: what they find, and how it is printed or written as a page."""
