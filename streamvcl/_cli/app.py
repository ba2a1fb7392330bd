"""The command line. Each command imports what it needs, so that --help answers without torch."""

import gc
import io
import sys
import warnings
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from importlib.util import find_spec
from pathlib import Path
from typing import Annotated

import typer
from rich.console import Console

INTERRUPTED = 130  # as a shell reports it

app = typer.Typer(
    help="Continual learning without task boundaries.", add_completion=False, no_args_is_help=True
)

Out = Annotated[Path, typer.Option(help="The folder for results.", file_okay=False)]
Table = Annotated[
    Path, typer.Argument(help="A CSV, TSV, JSON Lines (.jsonl) or Parquet (.parquet) file.")
]
Encoding = Annotated[str, typer.Option(help="Of a text file, such as cp1252 or utf-16.")]
Decimal = Annotated[
    str | None, typer.Option(help="The decimal mark, . or , where a column leaves it open.")
]
DateFormat = Annotated[
    list[str] | None, typer.Option(help="Such as %d/%m/%Y, where a column leaves it open.")
]
Missing = Annotated[
    list[str] | None, typer.Option(help="A cell that means a missing value. May be repeated.")
]
Skip = Annotated[int, typer.Option(min=0, help="Lines to skip above the header of a CSV or TSV.")]
Report = Annotated[Path | None, typer.Option(help="Also write an .html page, with plots.")]
Names = list[str] | None


@app.command()
def learn(
    file: Table,
    target: Annotated[str, typer.Option(help="The column to predict.")],
    model: Annotated[Path, typer.Option(help="The model's file. It is continued if it exists.")],
    seed: Annotated[
        int | None, typer.Option(min=0, help="Of a new model.", show_default="0")
    ] = None,
    regression: Annotated[
        bool | None,
        typer.Option(
            "--regression/--classification",
            help="By default the target decides.",
            show_default=False,
        ),
    ] = None,
    ignore: Annotated[Names, typer.Option(help="A column to leave out. May be repeated.")] = None,
    categorical: Annotated[
        Names, typer.Option(help="A column whose values are codes. May be repeated.")
    ] = None,
    text: Annotated[Names, typer.Option(help="A column of free text. May be repeated.")] = None,
    label: Annotated[
        Names, typer.Option(help="A label to take as it is, such as NA. May be repeated.")
    ] = None,
    again: Annotated[
        bool, typer.Option("--again", help="Learn rows that the model has already learned.")
    ] = False,
    force: Annotated[bool, typer.Option("--force", help="Learn a file that looks broken.")] = False,
    plot: Annotated[
        Path | None, typer.Option(help="A picture of the score along the file.")
    ] = None,
    encoding: Encoding = "utf-8",
    decimal: Decimal = None,
    date_format: DateFormat = None,
    missing: Missing = None,
    skip: Skip = 0,
) -> None:
    """Learn a file, score it in blocks, and save the model. After Ctrl-C, run it again to go on."""
    from streamvcl._cli.hints import Hints
    from streamvcl._cli.learn import Request, learn_file
    from streamvcl._cli.reading import File

    with _reporting_on_files():
        table = File(file, [target], encoding, skip)
        request = Request(
            target=table.column(target, "--target"),
            ignore=table.named(ignore, "--ignore"),
            categorical=table.named(categorical, "--categorical"),
            text=table.named(text, "--text"),
            labels=label or [],
            hints=Hints.checked(decimal, date_format, missing),
            is_regression=regression,
            seed=seed,
            again=again,
            force=force,
        )
        is_finished = learn_file(table, request, model, plot)
    if not is_finished:
        raise typer.Exit(INTERRUPTED)


@app.command()
def predict(
    file: Table,
    model: Annotated[Path, typer.Option(help="The model's file. It is left as it is.")],
    out: Annotated[
        Path | None,
        typer.Option(help="A .csv, .tsv, .jsonl or .parquet file.", show_default="a printed CSV"),
    ] = None,
    keep: Annotated[
        Names, typer.Option(help="A column to copy to the answers. May be repeated.")
    ] = None,
    explain: Annotated[
        bool, typer.Option("--explain", help="Add each row's three main reasons.")
    ] = False,
    encoding: Encoding = "utf-8",
    decimal: Decimal = None,
    date_format: DateFormat = None,
    missing: Missing = None,
    skip: Skip = 0,
) -> None:
    """Answer for each row of a file, with probabilities or a 90% interval, and uncertainty."""
    from streamvcl._cli.hints import Hints
    from streamvcl._cli.predict import predict_file
    from streamvcl._cli.reading import File
    from streamvcl._estimators import either

    with _reporting_on_files():
        if (
            out
            and out.exists()
            and any(each.exists() and out.samefile(each) for each in (file, model))
        ):
            raise ValueError(f"--out would overwrite {out}, which is being read")
        hints, loaded = Hints.checked(decimal, date_format, missing), either.load(model)
        table = File(file, loaded.schema.columns, encoding, skip)
        predict_file(table, loaded, hints, table.named(keep, "--keep"), out, explain)


@app.command()
def score(
    file: Table,
    model: Annotated[Path, typer.Option(help="The model's file. It is left as it is.")],
    target: Annotated[
        str | None, typer.Option(help="The column of true values.", show_default="the model's")
    ] = None,
    report: Report = None,
    encoding: Encoding = "utf-8",
    decimal: Decimal = None,
    date_format: DateFormat = None,
    missing: Missing = None,
    skip: Skip = 0,
) -> None:
    """Score a model on a file, and see which of its columns have shifted. Nothing is learned."""
    from streamvcl._cli.hints import Hints
    from streamvcl._cli.reading import File
    from streamvcl._cli.reports.document import check_report
    from streamvcl._cli.reports.score import score_file
    from streamvcl._estimators import either

    with _reporting_on_files():
        check_report(report, file, model)
        hints, loaded = Hints.checked(decimal, date_format, missing), either.load(model)
        table, own = (
            File(file, loaded.schema.columns, encoding, skip),
            either.notes(loaded).get("target"),
        )
        column = table.column(target, "--target") if target else own and table.find(own)
        score_file(table, loaded, hints, column, model.name, report)


@app.command()
def inspect(
    model: Annotated[Path, typer.Argument(help="The model's file. It is left as it is.")],
    report: Report = None,
) -> None:
    """Show a model's columns, classes, files, recent scores and changes of concept."""
    from streamvcl._cli.reports.document import check_report
    from streamvcl._cli.reports.inspection import inspect_model

    with _reporting_on_files():
        check_report(report, model)
        inspect_model(model, report)


@app.command()
def serve(
    model: Annotated[Path, typer.Argument(help="The model's file. What it learns is saved there.")],
    host: Annotated[
        str, typer.Option(help="Any but loopback needs a token in STREAMVCL_TOKEN.")
    ] = "127.0.0.1",
    port: Annotated[int, typer.Option(min=0, max=65535, help="0 takes a free one.")] = 8000,
) -> None:
    """Answer and learn over HTTP. No acknowledged label is lost, even in a crash."""
    with _reporting(ImportError):
        if not all(map(find_spec, ("fastapi", "uvicorn"))):
            raise ImportError('the server needs an extra: in the checkout, pip install ".[serve]"')
    from streamvcl._cli.serve import serve_model

    with _reporting_on_files():
        serve_model(model, host, port)


@app.command()
def example(out: Annotated[Path, typer.Option(help="The folder for them.")] = Path()) -> None:
    """Write two files of made-up orders, to try learn and predict on."""
    from streamvcl._cli.example import write_example

    with _reporting(OSError):
        typer.echo(f"Wrote {' and '.join(map(str, write_example(out)))}")


@app.command()
def demo(out: Out = Path("out")) -> None:
    """Watch a plain network forget and TD-VCL remember. Offline, in about a minute."""
    from streamvcl._cli.demo import run_demo

    with _reporting(OSError):
        run_demo(out, Console())


@app.command()
def bench(
    benchmark: str,
    method: Annotated[
        list[str] | None,
        typer.Option(
            help="A method's name, such as kron-td-vcl or ewc; your own, as module:Class; or all. "
            "May be repeated.",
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
            help="For CIFAR and Tiny ImageNet: compact-alexnet, alexnet or convnet.",
            show_default="compact-alexnet",
        ),
    ] = None,
    workers: Annotated[int, typer.Option(min=1, help="Runs at once; more need Ray.")] = 1,
    address: Annotated[str | None, typer.Option(help="A Ray cluster to run on.")] = None,
) -> None:
    """Run methods on a benchmark. Runs that --out holds are not repeated.

    \b
    The paper's are permuted-mnist-hard, split-mnist-hard,
    split-notmnist-hard, cifar100-10 and tinyimagenet-10.
    With streaming- in front, one has no task boundaries.
    class-incremental-cifar100 has new classes and no task ids.
    By default it runs kron-td-vcl and batch-mle.
    """
    from streamvcl import methods
    from streamvcl._benchmarks import report
    from streamvcl._benchmarks.bench import plan, run_jobs
    from streamvcl._benchmarks.benchmarks import BENCHMARKS, IMAGE_SETUPS
    from streamvcl._shared.devices import resolve_device

    with _reporting(ValueError):
        _choose("BENCHMARK", benchmark, BENCHMARKS)
        names: dict[str, None] = {}
        for name in method or BENCHMARKS[benchmark].usual_methods:
            if ":" not in name:
                _choose("--method", name, [*methods._OF_NETWORKS, "all", "module:Class"])
            names |= dict.fromkeys(methods._OF_NETWORKS if name == "all" else [name])
        if BENCHMARKS[benchmark].own_setup is None:
            network = _choose("--network", network or "compact-alexnet", IMAGE_SETUPS)
        elif network:
            raise ValueError(f"{benchmark} has its own network, and takes no --network")
        if address is None:
            resolve_device(device)
        console, jobs = Console(), plan(benchmark, [*names], seeds, validation, network)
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
        files = "results.json", *report.tabulate(runs, out), *report.draw(runs, out)
        typer.echo(f"Wrote {', '.join(files)} to {out}")


def _choose(what: str, value: str, choices: Collection[str]) -> str:
    if value not in choices:
        raise ValueError(f"{what} must be one of {', '.join(choices)}; not {value!r}")
    return value


@contextmanager
def _reporting(*kinds: type[Exception]) -> Iterator[None]:
    """Show a mistake of the user's as one line rather than a traceback."""
    try:
        yield
    except BrokenPipeError:  # such as `head`, which typer takes quietly
        raise
    except kinds as error:
        typer.echo(f"Error: {error}", err=True)
        raise typer.Exit(1) from None


@contextmanager
def _reporting_on_files() -> Iterator[None]:
    """Likewise, and warnings too, with advice that names flags rather than arguments."""
    from streamvcl._cli.messages import for_files

    gc.freeze()  # or every collection, and the exit, walks through all of torch

    if isinstance(sys.stdout, io.TextIOWrapper):  # it may lack a letter of a column's name
        sys.stdout.reconfigure(errors="backslashreplace")

    def show(message: object, *where: object, **more: object) -> None:
        typer.echo(f"Warning: {for_files(message)}", err=True)

    with _reporting(ValueError, OSError), warnings.catch_warnings():
        warnings.showwarning = show
        warnings.simplefilter("default", UserWarning)
        warnings.filterwarnings("ignore", "X lacks")  # the commands have their own words for it
        try:
            yield
        except ValueError as error:
            raise ValueError(for_files(error)) from None
