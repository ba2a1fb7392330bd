"""A frozen backbone runs once for each row, and only its features are kept."""

import pickle
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest
import torch
from helpers import accuracy, blobs, dicts, fingerprint, small, snapshot
from torch import nn
from torchvision import models

from streamvcl import ContinualClassifier, evaluate, learn_shards
from streamvcl._features.backbone import BATCH

BOTH = pytest.mark.parametrize("method", ["kron-td-vcl", "analytic"])
RNG = np.random.default_rng(0)
LABELS = RNG.integers(3, size=150)
IMAGES = (np.eye(3)[LABELS, :, None, None] + RNG.normal(size=(150, 3, 12, 12))).astype("f")


def convolutions(seed=0):
    torch.manual_seed(seed)
    layers = nn.Conv2d(3, 6, 3), nn.BatchNorm2d(6), nn.Dropout(), nn.AdaptiveAvgPool2d(1)
    return nn.Sequential(*layers)


def taught(X=IMAGES, y=LABELS, **changes):
    model = small(**{"backbone": convolutions(), "network": (32,)} | changes)
    model.learn_many(X, y)
    return model


class Encoder(nn.Module):
    """Answers as Hugging Face's do."""

    def __init__(self):
        super().__init__()
        torch.manual_seed(0)
        self.words = nn.Embedding(10, 5)

    def forward(self, input_ids, attention_mask=None):
        return SimpleNamespace(last_hidden_state=self.words(input_ids))


class Letters(nn.Module):
    def forward(self, texts):
        return torch.tensor([[text.count(letter) for letter in "abc"] for text in texts])


@pytest.mark.learns
@BOTH
def test_it_learns_what_it_would_from_the_features_and_leaves_the_module_alone(method):
    backbone = convolutions()
    model = taught(backbone=backbone, method=method)
    assert backbone.training
    assert not backbone[1].running_mean.any()
    with torch.no_grad():
        features = torch.cat([*map(backbone.eval(), torch.tensor(IMAGES).split(BATCH))]).flatten(1)
        backbone[0].weight.zero_()
    plain = taught(features, backbone=None, method=method)
    assert fingerprint(model)[1] == fingerprint(plain)[1]
    assert np.array_equal(model.predict_proba(IMAGES), plain.predict_proba(features))
    assert accuracy(model, IMAGES, LABELS) > 0.9


def test_each_row_passes_once_and_in_batches():
    backbone, sizes = convolutions(), []
    backbone.register_forward_hook(lambda _, inputs, output: sizes.append(len(output)))
    model = taught(IMAGES[:100], LABELS[:100], backbone=backbone)
    model.flush()
    assert sizes == [32, 32, 32, 4]
    assert snapshot(model).buffer.rows.x.shape[1] == 6
    image = np.empty_like(IMAGES[0])
    for image[:], label in zip(IMAGES[100:], LABELS[100:], strict=True):  # as a camera's buffer
        model.predict_proba_one({"image": image})
        model.learn_one({"image": image}, label)
    assert sizes[4:] == [1] * 50


@pytest.mark.parametrize(
    "form",
    [torch.tensor, list, lambda X: X.astype(float), lambda X: [{"image": x} for x in X]],
    ids=["tensor", "list", "float64", "dicts"],
)
def test_every_form_of_a_batch_gives_the_same_model(form):
    assert fingerprint(taught(form(IMAGES))) == fingerprint(taught())


def test_single_rows_give_the_analytic_model_within_the_documented_tolerance():
    single, whole = taught(IMAGES[:0], LABELS[:0], method="analytic"), taught(method="analytic")
    for image, label in zip(torch.tensor(IMAGES), LABELS, strict=True):
        single.learn_one(image, label)
    assert single.predict_proba(IMAGES) == pytest.approx(whole.predict_proba(IMAGES), abs=1e-3)


def test_named_numbers_reach_it_in_the_order_of_their_names():
    (X, y), names, backbone = blobs(40), ["x1", "x2", "x3", "x10"], nn.Linear(4, 5)
    by_position = taught(X, y, backbone=backbone)
    by_name = taught(pd.DataFrame(X, columns=names)[names[::-1]], y, backbone=backbone)
    by_name = pickle.loads(pickle.dumps(by_name))
    X[:, 0] = 0
    rows = dicts(X[:, 1:].astype(str), names[1:])  # as from a CSV
    assert np.array_equal(by_name.predict_proba(rows), by_position.predict_proba(X))
    assert len(by_name.predict_uncertainty(rows[0]).total) == 1


def test_an_encoders_tokens_are_averaged_without_the_padding():
    ids = torch.tensor(RNG.integers(1, 10, (40, 4)))
    padded = torch.hstack([ids, torch.zeros(40, 3, dtype=torch.long)])
    tokens = {"input_ids": padded, "attention_mask": (padded > 0).long()}
    model = taught(tokens, ids[:, 0] % 2, backbone=Encoder(), method="analytic")
    expected = model.predict_proba(ids)
    assert model.predict_proba(tokens) == pytest.approx(expected, abs=1e-4)
    one = model.predict_proba_one({name: each[:1] for name, each in tokens.items()})
    assert [*one.values()] == pytest.approx(expected[0], abs=1e-4)
    assert len(model.predict_uncertainty({k: v[0].tolist() for k, v in tokens.items()}).total) == 1
    assert len(model.predict_uncertainty(tokens).total) == 40

    batch = tokens, ids[:, 0] % 2
    assert snapshot(learn_shards(model.clone(), [batch])).seen == 40
    assert evaluate(model, [batch], {"same": batch}).rows == [40]


@pytest.mark.learns
def test_texts_reach_it_as_a_list():
    texts, labels = pd.Series(["a cat", "a ball", "banana", "cab"] * 10), [0, 1, 2, 3] * 10
    model = taught(texts, labels, backbone=Letters(), method="analytic")
    assert [model.predict_one("a ball"), model.predict_one({"text": "cab"})] == [1, 3]
    assert model.predict_many(texts).tolist() == labels
    assert model.predict_many(texts.to_frame()).tolist() == labels
    assert len(model.predict_uncertainty("cab").total) == 1


def test_a_path_is_read_anew_for_each_row(tmp_path):
    class Reader(nn.Module):
        def forward(self, paths):
            return torch.tensor([[float(path.read_text())] for path in paths])

    model, path = small(backbone=Reader(), chunk_size=100), tmp_path / "latest"
    for value in (1, 2):
        path.write_text(str(value))
        model.predict_one(path)
        model.learn_one(path, value)
    assert model._engine.pending.joined().x.tolist() == [[1], [2]]


def test_a_torchvision_network_leaves_no_weights_and_no_images_in_a_checkpoint(tmp_path):
    backbone = models.squeezenet1_1(num_classes=16)
    taught(IMAGES[:20].repeat(4, 2).repeat(4, 3), LABELS[:20], backbone=backbone).save(
        tmp_path / "m"
    )
    assert (tmp_path / "m").stat().st_size < 100_000


@BOTH
def test_it_resumes_with_the_same_backbone_alone(method, tmp_path):
    model, path = taught(method=method), tmp_path / "model"
    model.save(path)
    for twin in (
        ContinualClassifier.load(path, backbone=convolutions()),
        pickle.loads(pickle.dumps(model)),
    ):
        assert fingerprint(twin) == fingerprint(model)
        assert np.array_equal(twin.predict_proba(IMAGES), model.predict_proba(IMAGES))
    with pytest.raises(ValueError, match="pass it again as backbone"):
        ContinualClassifier.load(path)
    with pytest.raises(ValueError, match="other weights"):
        ContinualClassifier.load(path, backbone=convolutions(seed=1))
    small().save(path)
    with pytest.raises(ValueError, match="has no backbone"):
        ContinualClassifier.load(path, backbone=convolutions())


def test_shards_share_it():
    whole = taught(method="analytic")
    whole.flush()
    shards = [(IMAGES[label == LABELS], LABELS[label == LABELS]) for label in whole.classes_]
    shards[0] = list(zip(*shards[0], strict=True))  # single rows, as a torch data set gives
    merged = learn_shards(whole.clone(), shards)
    assert merged.predict_proba(IMAGES) == pytest.approx(whole.predict_proba(IMAGES), abs=1e-3)


@pytest.mark.parametrize(
    ("X", "reason"),
    [
        (IMAGES[:2].transpose(0, 2, 3, 1), r"cannot read rows of shape \(12, 12, 3\)"),
        (IMAGES[:2].astype(np.uint8), "cannot read.*uint8"),
        (["a", "b"], "cannot read rows of type str"),
        (IMAGES[:2] * np.nan, "NaN or infinity"),
        ([IMAGES[0], IMAGES[1, :, 1:]], "differ in shape"),
    ],
)
def test_rows_that_it_cannot_read_change_nothing(X, reason):
    model = taught()
    before = fingerprint(model)
    with pytest.raises(ValueError, match=reason):
        model.learn_many(X, [0, "new"])
    assert fingerprint(model) == before


def test_an_output_that_is_not_features_is_refused():
    with pytest.raises(ValueError, match="must return a tensor"):
        taught(IMAGES[:, 0], backbone=nn.LSTM(12, 4, batch_first=True))


def test_a_pooler_that_is_drawn_at_each_load_does_not_lock_the_checkpoint(tmp_path):
    def loaded(seed, home):
        kind = type("Model", (nn.Sequential,), {"__module__": home})
        encoder = kind(*convolutions())
        torch.manual_seed(seed)
        encoder[0].pooler = nn.Linear(2, 2)
        return encoder

    for home in ("transformers.models.roberta", "mine"):
        taught(backbone=loaded(1, home)).save(tmp_path / home)
    name = "transformers.models.roberta"
    assert ContinualClassifier.load(tmp_path / name, backbone=loaded(2, name)).status.updates
    with pytest.raises(ValueError, match="other weights"):  # a user's code may read its pooler
        ContinualClassifier.load(tmp_path / "mine", backbone=loaded(2, "mine"))


@pytest.mark.filterwarnings("ignore")  # torch means to move its quantization elsewhere
def test_another_quantized_backbone_is_refused(tmp_path):
    def quantized(seed):
        torch.manual_seed(seed)
        return torch.ao.quantization.quantize_dynamic(nn.Sequential(nn.Linear(4, 8, bias=False)))

    taught(*blobs(50), backbone=quantized(0)).save(path := tmp_path / "model")
    assert ContinualClassifier.load(path, backbone=quantized(0)).status.updates
    with pytest.raises(ValueError, match="other weights"):
        ContinualClassifier.load(path, backbone=quantized(1))


@pytest.mark.parametrize("batch", [torch.tensor, np.array, list])
def test_an_image_processors_batch_of_one_is_a_row(batch):
    model = taught()
    assert model.predict_proba_one({"pixel_values": batch(IMAGES[:1])}) == model.predict_proba_one(
        IMAGES[0]
    )
