"""Small types and helpers that several packages use. It imports none of them."""
