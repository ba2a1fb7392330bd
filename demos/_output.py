from pathlib import Path


def save(figure, name):
    path = Path("out", name)
    path.parent.mkdir(exist_ok=True)
    figure.savefig(path, dpi=120)
    print(f"Wrote {path}")
