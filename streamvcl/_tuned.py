"""Each benchmark's settings, chosen on validation rows. A method not listed has its defaults."""

from typing import NamedTuple

from streamvcl import methods as m
from streamvcl._solver import PaperSolver, Solver


class Settings(NamedTuple):
    methods: list[m.Method]
    solver: Solver = Solver()
    paper_solver: PaperSolver = PaperSolver(max_epochs=20)  # for UCL and UCB


PERMUTED_MNIST = Settings([])
SPLIT_MNIST = Settings([])
SPLIT_NOTMNIST = Settings([])
IMAGES = Settings([], Solver(batch_size=64, replay_batch_size=16, curvature_rows=500))
