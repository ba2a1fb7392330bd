"""The command line."""

from collections.abc import Collection, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Annotated

import typer
from rich.console import Console

from streamvcl import methods
from streamvcl._commands import report
from streamvcl._commands.bench import plan, run_jobs
from streamvcl._commands.benchmarks import ALEXNETS, BENCHMARKS
from streamvcl._commands.demo import run_demo
from streamvcl._shared.devices import resolve_device

app = typer.Typer(
    help="Continual learning without task boundaries.", add_completion=False, no_args_is_help=True
)

Out = Annotated[Path, typer.Option(help="The folder for results.", file_okay=False)]


@app.command()
def demo(out: Out = Path("out")) -> None:
    """Watch a plain network forget and TD-VCL remember. Offline, in about a minute."""
    with _reporting(OSError):
        run_demo(out, Console())


@app.command()
def bench(
    benchmark: Annotated[str, typer.Argument(help=f"One of {', '.join(BENCHMARKS)}.")],
    method: Annotated[
        list[str] | None,
        typer.Option(
            help=f"One of {', '.join(methods._OF_NETWORKS)}, or all. May be repeated.",
            show_default="td-vcl",
        ),
    ] = None,
    seeds: Annotated[int, typer.Option(min=1, help="Runs of each method.")] = 3,
    data: Annotated[
        Path | None,
        typer.Option(help="The folder that holds the data.", show_default="River's data folder"),
    ] = None,
    out: Out = Path("out"),
    validation: Annotated[
        bool, typer.Option("--validation", help="Score on held-out training rows, for tuning.")
    ] = False,
    device: Annotated[str, typer.Option(help="auto, cpu or cuda.")] = "auto",
    network: Annotated[
        str | None,
        typer.Option(
            help=f"For CIFAR and Tiny ImageNet: {' or '.join(ALEXNETS)}.",
            show_default="compact-alexnet",
        ),
    ] = None,
    workers: Annotated[int, typer.Option(min=1, help="Runs at once; more need Ray.")] = 1,
    address: Annotated[str | None, typer.Option(help="A Ray cluster to run on.")] = None,
) -> None:
    """Run methods on one of the paper's benchmarks. Runs that --out holds are not repeated."""
    with _reporting(ValueError):
        _choose("BENCHMARK", benchmark, BENCHMARKS)
        choices = [*methods._OF_NETWORKS, "all"]
        names = [_choose("--method", name, choices) for name in method or ["td-vcl"]]
        names = list(methods._OF_NETWORKS if "all" in names else dict.fromkeys(names))
        if BENCHMARKS[benchmark].hidden is None:
            network = _choose("--network", network or "compact-alexnet", ALEXNETS)
        elif network:
            raise ValueError(f"{benchmark} has its own network, and takes no --network")
        if address is None:
            resolve_device(device)
    console, jobs = Console(), plan(benchmark, names, seeds, validation, network)
    with _reporting(OSError, ImportError):
        runs = run_jobs(
            jobs,
            data=data,
            out=out,
            device=device,
            workers=workers,
            address=address,
            console=console,
        )
        console.print(report.table(runs))
        typer.echo(f"Wrote results.json, {' and '.join(report.draw(runs, out))} to {out}")


def _choose(what: str, value: str, choices: Collection[str]) -> str:
    if value not in choices:
        raise ValueError(f"{what} must be one of {', '.join(choices)}; not {value!r}")
    return value


@contextmanager
def _reporting(*kinds: type[Exception]) -> Iterator[None]:
    """Show a mistake of the user's as one line rather than a traceback."""
    try:
        yield
    except kinds as error:
        typer.echo(f"Error: {error}", err=True)
        raise typer.Exit(1) from None
