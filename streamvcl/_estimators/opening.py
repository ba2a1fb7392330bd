"""A checkpoint of either estimator."""

from streamvcl._estimators import assembly
from streamvcl._estimators.classifier import ContinualClassifier
from streamvcl._estimators.regressor import ContinualRegressor
from streamvcl._shared.atomic import FilePath
from streamvcl._storage import files
from streamvcl._storage.tree import migrated, read_section

Model = ContinualClassifier | ContinualRegressor


def load(path: FilePath) -> Model:
    document = migrated(files.read(path))
    is_regressor = assembly.problem_of(read_section(document, "likelihood")) is assembly.REGRESSION
    kind: type[Model] = ContinualRegressor if is_regressor else ContinualClassifier
    model = kind.__new__(kind)
    model._restore(document, None, backbone=None, augment=None, device="auto")
    return model
