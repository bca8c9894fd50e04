"""The commands that read results. Each imports only what it needs, to start quickly."""

from pathlib import Path

from vcm_lightning.cli.parsing import add_choice_arguments, parser_for
from vcm_lightning.errors import VcmError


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
    from vcm_lightning.results.curve_file import read_curve

    anchor, test = (read_curve(Path(name), args.metric) for name in (args.anchor, args.test))
    try:
        print(f"{bd_rate(anchor, test):.2f} % BD-rate")
    except MeaninglessError as error:
        raise VcmError(f"{args.test} has no BD-rate against {args.anchor}: {error}") from None


def report(options: list[str]) -> None:
    parser = parser_for("report")
    parser.add_argument("study", type=str, help="A study's folder.")
    args = parser.parse_args(options)
    from vcm_lightning.reports.publish import publish
    from vcm_lightning.results.records import Records

    print(publish(Records(Path(args.study))))


def recommend(options: list[str]) -> None:
    parser = parser_for("recommend")
    add_choice_arguments(parser)
    args = parser.parse_args(options)
    from vcm_lightning.results.recommendation import Advisor
    from vcm_lightning.results.records import Records
    from vcm_lightning.studies.float32 import float32_meter

    records = Records(Path(args.study))
    advisor = Advisor(records, args.metric, args.max_drop, float32_meter(records, args.data))
    print(advisor.advice())
