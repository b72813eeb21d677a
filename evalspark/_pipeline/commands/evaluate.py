"""`evalspark evaluate`."""

from typing import Annotated

from evalspark._pipeline import terminal
from evalspark._pipeline.config import Section, load_config
from evalspark._pipeline.flags import ConfigFlag, EvaluateFlags, InputFlags, flag
from evalspark._pipeline.sections import EvaluateOptions, InputConfig
from evalspark._pipeline.session import spark_session


class Config(Section):
    input: InputConfig
    evaluate: EvaluateOptions


def command(
    source: InputFlags,
    options: EvaluateFlags,
    score: Annotated[str | None, flag("--score", "COLUMN", "The model's score.")] = None,
    config: ConfigFlag = None,
) -> None:
    """Evaluate one model's predictions, overall and by slice."""
    job = load_config(Config, config, {"input": source.overrides(), "evaluate": options.overrides() | {"score": score}})

    import evalspark as es
    from evalspark._pipeline.readers import read_input

    with terminal.progress("Evaluating"):
        read = read_input(spark_session(), job.input, job.evaluate.uses())
        result = es.evaluate(read.data, **job.evaluate.keywords(read.data))
    terminal.print_table(list(result.metrics.columns), result.metrics.itertuples(index=False))
