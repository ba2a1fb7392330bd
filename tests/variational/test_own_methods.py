"""Methods that users compose in their own scripts."""

import enum
import itertools
import pickle
import subprocess
import sys
from collections.abc import Callable

import numpy as np
import pytest
import torch
from helpers import accuracy, blobs, fingerprint, small, snapshot, spy_on_objectives, trained

from streamvcl import ContinualClassifier, PaperSolver, Solver, methods, parts
from streamvcl._storage import own_methods

X, Y = blobs(60, seed=1)


class Memory(enum.Enum):
    SHORT, LONG = 2, 6


class ReplayEWC(methods.Method):
    strength: float = 10.0
    memory: Memory = Memory.SHORT
    notes: tuple[str, ...] = ()

    def compose(self):
        return parts.Composition(
            family=parts.PointEstimate(),
            penalty=parts.OnlineFisher(strength=self.strength),
            rehearsal=parts.WeightedReplay(n=self.memory.value),
        )


class Firm(methods.TDVCL):
    """It inherits the name "td-vcl", and must not come back as that."""

    tau: float = 0.5


class Given(methods.Method):
    build: Callable

    def compose(self):
        return self.build()


@pytest.mark.learns
@pytest.mark.parametrize("method", [ReplayEWC(strength=3, memory=6, notes=("a",)), Firm(n=2)])
def test_an_own_method_learns_and_resumes(method, tmp_path):
    model = trained(method=method)
    model.save(tmp_path / "model")
    loaded = ContinualClassifier.load(tmp_path / "model", device="cpu")
    copies = [loaded, pickle.loads(pickle.dumps(model)), model.clone()]
    copies[-1].learn_many(*blobs(105))
    for each in (model, *copies):
        each.learn_many(X, Y)
    assert all(copy.method == method for copy in copies)
    assert all(fingerprint(copy) == fingerprint(model) for copy in copies)
    assert accuracy(model, X, Y) > 0.95


def test_an_own_methods_fields_reach_the_objective(monkeypatch):
    seen = spy_on_objectives(monkeypatch)
    for memory in Memory:
        trained(method=ReplayEWC(memory=memory))
    short, long = (objective.replayed.w.sum() for objective in (seen[len(seen) // 2 - 1], seen[-1]))
    assert 0 < 2 * short < long


PAIRS = [
    (parts.MeanField(), parts.KL(n=2), [None, parts.UncertaintyStep()]),
    (parts.Kronecker(), parts.KL(n=2), [None]),
    (parts.UnitWise(), parts.UnitStrength(n=2), [None, parts.UncertaintyStep()]),
    *((parts.PointEstimate(), p, [None]) for p in (None, parts.Fisher(), parts.OnlineFisher())),
]
REHEARSALS = [None, parts.WeightedReplay(n=3), parts.UnweightedReplay(), parts.Coreset()]


@pytest.mark.exhaustive
@pytest.mark.learns
@pytest.mark.parametrize(("family", "penalty", "steps"), PAIRS, ids=repr)
def test_every_composition_that_is_accepted_learns(family, penalty, steps):
    for step, rehearsal in itertools.product(steps, REHEARSALS):
        chosen = {"family": family, "penalty": penalty, "rehearsal": rehearsal, "step": step}
        composition = parts.Composition(**chosen)
        for solver in (Solver(min_steps=4), PaperSolver(max_epochs=4, learning_rate=0.03)):
            if type(solver) in composition.solvers:
                method = Given(build=lambda c=composition: c)
                assert accuracy(trained(200, method=method, solver=solver), X, Y) > 0.9


@pytest.mark.parametrize(
    ("chosen", "cause"),
    [
        (
            {"family": parts.PointEstimate(), "penalty": parts.KL()},
            "must be Fisher or OnlineFisher",
        ),
        ({"family": parts.MeanField(), "penalty": parts.UnitStrength()}, "must be KL"),
        ({"family": parts.MeanField()}, "penalty for MeanField.* must be KL"),
        (
            {"family": parts.PointEstimate(), "step": parts.UncertaintyStep()},
            "MeanField or UnitWise",
        ),
        ({"family": parts.MeanField, "penalty": parts.KL()}, "family\n.*instance of"),
    ],
)
def test_parts_that_do_not_fit_together_are_refused_at_construction(chosen, cause):
    with pytest.raises(ValueError, match=cause):
        ContinualClassifier(method=Given(build=lambda: parts.Composition(**chosen)))


def test_a_method_must_compose():
    class Empty(methods.Method):
        pass

    with pytest.raises(ValueError, match="Empty must define compose"):
        ContinualClassifier(method=Empty())
    with pytest.raises(ValueError, match="must return a parts"):
        ContinualClassifier(method=Given(build=parts.KL))


def test_fields_that_json_would_lose_are_refused_before_a_checkpoint_is_written(tmp_path):
    class Either(methods.VCL):
        family: parts.MeanField | parts.Kronecker = parts.Kronecker()

    for method, cause in ((Either(), "family"), (Given(build=methods.VCL().compose), "serialize")):
        with pytest.raises(TypeError, match=f"use pickle: .*{cause}"):
            small(method=method).save(tmp_path / "model")
    assert not list(tmp_path.iterdir())


def define(name, module, base=methods.VCL):
    return type(name, (base,), {"__module__": module, "__qualname__": name})


def test_a_checkpoint_finds_the_newest_class_of_its_own_module(tmp_path):
    define("Twin", "first", methods.KronTDVCL)
    path, newest = tmp_path / "model", define("Twin", "first")
    define("Twin", "other")
    small(method=newest()).save(path)
    assert type(ContinualClassifier.load(path).method) is newest


def test_a_namesake_from_another_module_is_not_taken(tmp_path, monkeypatch):
    for home in ("library", "__main__"):
        small(method=define("Namesake", home)()).save(tmp_path / home)
    for home in ("library", "__main__"):
        monkeypatch.delitem(own_methods.DEFINED, (home, "Namesake"))
    define("Namesake", "one"), define("Namesake", "another")
    with pytest.raises(ValueError, match=r"library\.Namesake: define or import"):
        ContinualClassifier.load(tmp_path / "library")
    with pytest.raises(ValueError, match="could be that of one or another"):
        ContinualClassifier.load(tmp_path / "__main__")


def test_a_stored_model_keeps_its_parts_when_compose_is_edited(tmp_path, monkeypatch):
    model = trained(method=ReplayEWC(memory=Memory.LONG))
    model.save(tmp_path / "model")
    pickled = pickle.dumps(model)
    monkeypatch.setattr(ReplayEWC, "compose", lambda self: methods.TDVCL(n=2).compose())
    copies = [ContinualClassifier.load(tmp_path / "model", device="cpu"), pickle.loads(pickled)]
    for each in (model, *copies):
        each.learn_many(X, Y)
    assert all(fingerprint(copy) == fingerprint(model) for copy in copies)


@pytest.mark.exhaustive
def test_a_scripts_checkpoint_opens_in_another_program_that_has_its_class(tmp_path):
    script = """
import sys
from streamvcl import ContinualClassifier, methods
class Scripted(methods.VCL):
    pass
ContinualClassifier(method=Scripted(tau=0.25)).save(sys.argv[1])
"""
    subprocess.run([sys.executable, "-c", script, tmp_path / "model"], check=True)
    with pytest.raises(ValueError, match=r"__main__\.Scripted: define or import"):
        ContinualClassifier.load(tmp_path / "model")
    imported = define("Scripted", "train")
    assert ContinualClassifier.load(tmp_path / "model").method == imported(tau=0.25)


class Squares(parts.CustomPenalty):
    strength: float = 10.0

    def loss(self, weights, previous, importance):
        return self.strength / 2 * (importance * (weights - previous) ** 2).sum()


class Latest(Squares):
    def importance(self, past, fisher):
        return past + 1


class Penalised(methods.Method):
    strength: float = 10.0

    def compose(self):
        penalty = Squares(strength=self.strength)
        return parts.Composition(family=parts.PointEstimate(), penalty=penalty)


def with_penalty(penalty, family=None):
    family = family or parts.PointEstimate()
    return Given(build=lambda: parts.Composition(family=family, penalty=penalty))


@pytest.mark.learns
@pytest.mark.parametrize("network", [(), torch.nn.Linear(4, 3)], ids=["built-in", "module"])
def test_a_custom_penalty_finds_the_optimum_of_the_built_in_one_that_it_copies(network):
    X, y = np.random.default_rng(0).normal(size=(240, 4)), np.arange(240) % 3
    settings = {"network": network, "chunk_size": 10**6, "solver": Solver(min_steps=400)}
    answers = []
    for method in (Penalised(strength=3), methods.OnlineEWC(strength=3), Penalised(strength=0)):
        model = small(method=method, detect_drift=False, **settings)
        for part in np.split(np.arange(240), [180]):
            model.learn_many(X[part].round().clip(0, 1), y[part])
            model.flush()
        answers.append(model.predict_proba(X.round().clip(0, 1)))
    own, built_in, unpenalised = answers
    assert np.abs(own - built_in).mean() < np.abs(unpenalised - built_in).mean() / 5


def test_a_custom_penalty_sets_its_own_importance():
    model = trained(method=with_penalty(Latest()))
    for block in snapshot(model).window[0].curvature:
        assert block.values.max() == model.status.updates


def test_a_custom_penalty_is_saved_with_its_fields(tmp_path):
    model = trained(method=Penalised(strength=2))
    model.save(tmp_path / "model")
    loaded = ContinualClassifier.load(tmp_path / "model", device="cpu")
    for each in (model, loaded):
        each.learn_many(X, Y)
    assert fingerprint(loaded) == fingerprint(model)


def test_a_custom_penalty_needs_a_point_estimate():
    with pytest.raises(ValueError, match="must be PointEstimate"):
        small(method=with_penalty(Squares(), parts.MeanField()))


@pytest.mark.parametrize(
    ("loss", "cause"),
    [
        (lambda w: w**2, "one number"),
        (lambda w: None, "one number"),
        (lambda w: w.sum().item(), "no gradient"),
    ],
)
def test_a_mistake_in_a_custom_penalty_is_named(loss, cause):
    class Mistaken(parts.CustomPenalty):
        def loss(self, weights, previous, importance):
            return loss(weights)

    with pytest.raises(ValueError, match=cause):
        trained(method=with_penalty(Mistaken()))


def test_a_custom_penalty_may_be_a_norm():
    class Norm(parts.CustomPenalty):
        def loss(self, weights, previous, importance):
            return (weights - previous).square().sum().sqrt() / 100

    assert trained(method=with_penalty(Norm())).status.failed_updates == 0


@pytest.mark.filterwarnings("ignore:Field name")
def test_a_field_that_would_be_hidden_is_refused():
    with pytest.raises(TypeError, match="another name"):

        class Hidden(parts.CustomPenalty):
            weight: float = 3.0
