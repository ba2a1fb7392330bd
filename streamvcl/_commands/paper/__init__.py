"""The paper's benchmarks: their settings, runs and reports."""
