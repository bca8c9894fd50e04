"""The commands that read results. Each imports only what it needs, to start quickly."""

from pathlib import Path
from typing import TYPE_CHECKING

from jsonargparse import ArgumentParser, Namespace

from vcm_lightning.cli.parsing import parser_for
from vcm_lightning.errors import VcmError

if TYPE_CHECKING:
    from vcm_lightning.results.curve_file import Points
    from vcm_lightning.results.folder import StudyFolder
    from vcm_lightning.results.recommendation import Advisor


def bdrate(options: list[str]) -> None:
    parser = parser_for("bdrate")
    parser.add_argument("anchor", type=str, help="A CSV file with the columns bpp and value.")
    parser.add_argument("test", type=str, help="The curve to compare with it.")
    parser.add_argument(
        "--metric",
        type=str | None,
        help="Of several in the files. By default, top1, miou or map50.",
    )
    args = parser.parse_args(options)
    from vcm_lightning.metrics.bdrate import MeaninglessError, bd_rate
    from vcm_lightning.results.curve_file import read_curves

    anchor, test = read_curves(Path(args.anchor), Path(args.test), args.metric)
    try:
        print(f"{bd_rate(anchor, test):.2f} % BD-rate")
    except MeaninglessError as error:
        raise VcmError(f"{args.test} has no BD-rate against {args.anchor}: {error}") from None


def report(options: list[str]) -> None:
    parser = parser_for("report")
    parser.add_argument("study", type=str, help="A study's folder.")
    parser.add_argument(
        "--add",
        action="append",
        metavar="NAME=FILE",
        help="Also draw this curve, a CSV file with the columns bpp and value. It can be repeated.",
    )
    args = parser.parse_args(options)
    from vcm_lightning.reports.publish import publish
    from vcm_lightning.results.folder import StudyFolder
    from vcm_lightning.studies.engine.study import Study
    from vcm_lightning.studies.registry import ON_VIDEO, STUDIES

    study = StudyFolder(Path(args.study))
    kinds = ON_VIDEO if study.manifest.data.video else STUDIES
    added = dict(_added_curve(study, option) for option in args.add or ())
    print(publish(study, kinds.get(study.settings.study, Study).report, added))


def _added_curve(study: StudyFolder, option: str) -> tuple[str, Points]:
    from vcm_lightning.results.curve_file import read_curve

    name, _, file = option.partition("=")
    if not (name.strip() and file):
        raise VcmError(f"add: {option!r} is not NAME=FILE")
    metric, unit = study.scoring.curve, "kbps" if study.manifest.data.video else "bpp"
    return name, read_curve(Path(file), metric, unit)[0]


def recommend(options: list[str]) -> None:
    parser = parser_for("recommend")
    add_choice_arguments(parser)
    advisor = advisor_for(parser.parse_args(options))
    print(advisor.describe(advisor.choose()))


def add_choice_arguments(parser: ArgumentParser) -> None:
    """How `recommend` and `export` are told what is accurate enough."""
    parser.add_argument("study", type=str, help="A study's folder.")
    parser.add_argument(
        "--max_drop",
        type=float | None,
        help="The most percentage points to lose against pristine. By default, the study's.",
    )
    parser.add_argument(
        "--metric",
        type=str | None,
        help="The metric to protect. By default the study's, or macro F1, mIoU or mAP50.",
    )
    parser.add_argument("--data", type=str | None, help="The study's data, if it has moved.")


def advisor_for(args: Namespace) -> Advisor:
    from vcm_lightning.results.folder import StudyFolder
    from vcm_lightning.results.recommendation import Advisor
    from vcm_lightning.studies.engine.float32 import float32_meter

    study = StudyFolder(Path(args.study))
    return Advisor(study, args.metric, args.max_drop, float32_meter(study, args.data))
