"""River's API: one base, with a thin estimator on it. There is no mathematics here."""
