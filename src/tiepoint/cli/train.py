"""`tiepoint train`."""

import json
from typing import Any

import click

import tiepoint as tp
from tiepoint.cli import options
from tiepoint.cli.outputs import is_at_stake, refusal


@click.command()
@click.argument("recipe", help="A learned or fitted method: tienet, keynet, superglue, orb...")
@click.argument(
    "pictures", metavar="PHOTOS", help="A folder of pictures; patch networks also take a Brown set."
)
@click.option("--output", "-o", metavar="FILE", required=True, help="The .safetensors to write.")
@options.overwrite("Replace the file if it exists, even the weights of an earlier run.")
@click.option("--minutes", metavar="N", default=10.0, help="The whole time budget.")
@click.option("--piece", metavar="N", type=float, help="Stop after N minutes; the same command goes on.")
@click.option("--start", metavar="WEIGHTS", help="Fine-tune this file, checkpoint or shipped network.")
@click.option("--teacher", metavar="WEIGHTS", help="A descriptor to learn from.")
@click.option(
    "--inverted", metavar="SHARE", type=float, help="Of patch pairs in opposite contrast, from 0 to 1."
)
@click.option(
    "--scenes", metavar="N", type=int, help="How much to cut from the pictures, at up to 10 MB each."
)
@click.option("--licence", metavar="TEXT", default="unspecified", help="The weights' terms.")
@click.option("--credit", metavar="TEXT", default="", show_default=False, help="Whose the pictures are.")
@options.choice("--device", "cpu, cuda, or auto for a GPU if any.")
@options.seed("For the views and the first weights.")
@options.threads
@options.as_json
def train(recipe: str, pictures: str, output: str, as_json: bool, **rest: Any) -> int:
    """Train a method on your own pictures, with no labels."""
    from dataclasses import asdict

    from tiepoint.formats.access import check_output
    from tiepoint.formats.weights.files import SUFFIX

    check_output(output, [SUFFIX], [rest["start"], rest["teacher"]])
    if is_at_stake(output):
        raise refusal(output, "it exists, and weights can take hours to make again")
    result = tp.train(recipe, pictures, output, report=lambda line: click.echo(line, err=True), **rest)
    path = click.format_filename(result.path)
    state = (
        f"{result.minutes:.1f} minutes, {result.steps:,} steps, held-out {result.measure} {result.error:.2%}"
    )
    line = f"wrote {path}: {state}" if result else f"paused in {path}: {state}; repeat the command to go on"
    click.echo(json.dumps(asdict(result), default=str) if as_json else line)
    return 0
