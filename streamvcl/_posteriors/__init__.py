"""Gaussians over flat weights: sample, merge, grow. Nothing here knows of networks or replay."""
