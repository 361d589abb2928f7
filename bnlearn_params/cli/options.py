"""Arguments and flags that several commands share, as annotations that Typer reads."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

NetworkPath = Annotated[str, Argument(help="A network, fit or draws in a file, or asia or alarm.")]
StructureText = Annotated[
    str, Argument(help="A network file, an edge-list CSV, '[A][B|A]', or asia or alarm.")
]
DataPath = Annotated[Path, Argument(help="A text, Parquet, Excel, Stata, SPSS or SAS file.")]
DataPaths = Annotated[list[Path], Argument(help="Text, Parquet, Excel, Stata, SPSS or SAS files.")]
ModelOutput = Annotated[
    Path | None, Option("--output", "-o", help="Save the model; .json also keeps its counts.")
]
TableOutput = Annotated[
    Path | None, Option("--output", "-o", help="Write .csv, .tsv, .xlsx, .parquet or .json.")
]
Json = Annotated[bool, Option("--json", help="Print JSON, for scripts.")]
Guard = Annotated[
    bool, Option(help="In CSV, put ' before labels that a spreadsheet would run as formulas.")
]
Evidence = Annotated[
    list[str] | None,
    Option("--evidence", "-e", help="node=state, node=a|b (one of), or node=a:0.8|b:0.2."),
]
Weights = Annotated[str | None, Option(help="The column of row weights, which count cases.")]
MaxIter = Annotated[int, Option(help="Most passes of EM over the data.")]
Tol = Annotated[float, Option(help="EM stops at this relative gain.")]
Seed = Annotated[int | None, Option(help="The seed of the random numbers.")]
Threads = Annotated[int | None, Option(help="Threads to use; by default every core.")]
ModelPath = Annotated[str, Argument(help="A fit in .json, or a network with experience.")]
Level = Annotated[float, Option(help="The level of the intervals.")]
ScoredTarget = Annotated[str | None, Option(help="Score predictions of this node.")]
Ahead = Annotated[int | None, Option(help="Score the target's forecasts of so many steps.")]
Unknown = Annotated[str, Option(help="An unknown label is an error, or with gap a counted gap.")]
Baseline = Annotated[str | None, Option(help="Report what changed from this network.")]
