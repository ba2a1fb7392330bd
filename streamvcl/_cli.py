"""The command line."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Annotated

import typer
from rich.console import Console

from streamvcl import _bench, _demo, methods
from streamvcl._benchmarks import BENCHMARKS
from streamvcl._devices import resolve_device

app = typer.Typer(
    help="Continual learning without task boundaries.", add_completion=False, no_args_is_help=True
)

Out = Annotated[Path, typer.Option(help="The folder for results.", file_okay=False)]


@app.command()
def demo(out: Out = Path("out")) -> None:
    """Watch a plain network forget and TD-VCL remember. Offline, in under a minute."""
    with _reporting(OSError):
        _demo.demo(out, Console())


@app.command()
def bench(
    benchmark: Annotated[str, typer.Argument(help=f"One of {', '.join(BENCHMARKS)}.")],
    method: Annotated[
        list[str] | None,
        typer.Option(
            help=f"One of {', '.join(methods._BY_NAME)}. May be repeated.", show_default="td-vcl"
        ),
    ] = None,
    seeds: Annotated[int, typer.Option(min=1, help="Runs of each method.")] = 3,
    data: Annotated[
        Path | None,
        typer.Option(help="The folder that holds MNIST/raw.", show_default="River's data folder"),
    ] = None,
    out: Out = Path("out"),
    validation: Annotated[
        bool, typer.Option("--validation", help="Score on held-out training rows, for tuning.")
    ] = False,
    device: Annotated[str, typer.Option(help="auto, cpu or cuda.")] = "auto",
) -> None:
    """Run methods on one of the paper's benchmarks."""
    with _reporting(ValueError):
        if benchmark not in BENCHMARKS:
            raise ValueError(f"BENCHMARK must be one of {', '.join(BENCHMARKS)}, not {benchmark!r}")
        names = [methods._resolve(name).name for name in dict.fromkeys(method or ["td-vcl"])]
        resolve_device(device)
    with _reporting(OSError):
        _bench.bench(
            benchmark,
            names,
            seeds=seeds,
            data=data,
            out=out,
            validation=validation,
            device=device,
            console=Console(),
        )


@contextmanager
def _reporting(kind: type[Exception]) -> Iterator[None]:
    """Show a mistake of the user's as one line rather than a traceback."""
    try:
        yield
    except kind as error:
        typer.echo(f"Error: {error}", err=True)
        raise typer.Exit(1) from None
