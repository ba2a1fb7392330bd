"""A River pipeline beside River's adaptive random forest, on image segments that ship with River.

python demos/pipeline.py
"""

from _output import save
from matplotlib.figure import Figure
from river import datasets, forest

from streamvcl import ContinualClassifier, evaluate


def main(rows=2310):
    models = {
        "streamvcl": ContinualClassifier(seed=0),
        "adaptive random forest": forest.ARFClassifier(seed=0),
    }
    figure = Figure(figsize=(7, 3.8), layout="constrained")
    panel = figure.subplots()
    for name, model in models.items():
        result = evaluate(model, datasets.ImageSegments().take(rows), every=110)
        print(f"{name:24} accuracy {result.accuracy:.3f}, log loss {result.log_loss:.3f}")
        panel.plot(result.rows, result.recent_accuracy, label=name)
    panel.set(xlabel="rows seen", ylabel="accuracy on the last 110 rows")
    panel.set_title("Image segments: predict each row, then learn it")
    panel.legend()
    save(figure, "pipeline.png")


if __name__ == "__main__":
    main()
