"""The options of `evaluate` and `compare`, each declared once.

The commands' flags, the keys under `evaluate:` in a config and the defaults of `parse_options` follow from `OPTIONS`.
The public functions spell their arguments out, for editors and readers, and a test holds them to this list.
"""

from dataclasses import KW_ONLY, dataclass
from enum import Enum, auto
from typing import Any, Literal


class Spelling(Enum):
    """How a flag's value is written on the command line."""

    TEXT = auto()
    POSITIONAL = auto()  # text with no flag before it
    INTEGER = auto()
    NUMBER = auto()
    SWITCH = auto()  # --charts, --no-charts
    REPEATED = auto()  # --output a.csv --output a.json
    NAMES = auto()  # --metrics a,b --metrics c gives three names
    COLUMNS = auto()  # --cluster a gives one column, and --cluster a,b a list
    SLICINGS = auto()  # --slice a --slice a,b gives a column and a list
    PAIRS = auto()  # --custom a=x --custom b=y
    MODELS = auto()  # --model old=p --model q
    FILL = auto()  # --missing skip, or --missing 0
    WHERE = auto()  # --where a=x,y --where 'b>=1'
    COSTS = auto()  # --costs fp=1,fn=5 or --costs '0,1;5,0'


@dataclass(frozen=True)
class Flag:
    """How a config's key is given on the command line."""

    placeholder: str | None
    help: str
    spelling: Spelling = Spelling.TEXT
    name: str | None = None
    """By default the key with hyphens: `on_invalid` is `--on-invalid`. A switch with a name has no `--no-` form."""

    def name_for(self, key: str) -> str:
        return self.name or "--" + key.replace("_", "-")


class Unset(Enum):
    REQUIRED = auto()
    SAME = auto()


@dataclass(frozen=True)
class Option:
    name: str
    type: Any
    """What a config may hold. The functions take more, such as any sequence for a list."""
    default: Any
    """That of `evaluate`."""
    flag: Flag
    _: KW_ONLY
    config_default: Any = Unset.SAME
    """Where commands and configs have another default. None leaves the choice to the function."""
    only: tuple[str, ...] = ()
    """The functions that take it. By default both do, and so do `cross_validate`, `tune` and `learning_curve`."""

    def belongs_to(self, function: str) -> bool:
        return not self.only or function in self.only


_Columns = str | list[str]
_Class = bool | int | float | str

OPTIONS = (
    Option("task", str, Unset.REQUIRED, Flag("TASK", "One of {tasks}.")),
    Option("label", _Columns | None, None, Flag("COLUMN", "The true class or value. Multilabel: an array, or A,B,C.")),
    Option(
        "score",
        _Columns | None,
        None,
        Flag("COLUMN", "The model's score. Multiclass: a vector, an array, or A,B,C.", Spelling.COLUMNS),
        only=("evaluate",),
    ),
    Option(
        "prediction", _Columns | None, None, Flag("COLUMN", "The predicted class, value or tags."), only=("evaluate",)
    ),
    Option(
        "quantiles",
        dict[float, str] | None,
        None,
        Flag("LEVEL=COLUMN", "Regression: a predicted quantile, as in 0.9=high. Repeat.", Spelling.PAIRS, "--quantile"),
        only=("evaluate",),
    ),
    Option(
        "models",
        dict[str, _Columns | dict[str, Any]] | None,
        None,
        Flag("[NAME=]COLUMN", "A model's score, or its prediction for regression. Repeat.", Spelling.MODELS, "--model"),
        only=("compare",),
    ),
    Option("champion", str | None, None, Flag("NAME", "The model to beat. Default: the first."), only=("compare",)),
    Option(
        "query",
        _Columns | None,
        None,
        Flag("COLUMN", "Ranking: rows that share this are candidates for one list.", Spelling.COLUMNS),
        only=("evaluate", "compare"),
    ),
    Option(
        "item",
        str | None,
        None,
        Flag("COLUMN", "Ranking: which item a candidate is."),
        only=("evaluate", "compare"),
    ),
    Option(
        "catalog",
        int | None,
        None,
        Flag("N", "Ranking: how many items could be recommended.", Spelling.INTEGER),
        only=("evaluate", "compare"),
    ),
    Option(
        "gain",
        Literal["linear", "exponential"],
        "linear",
        Flag("linear|exponential", "Ranking: NDCG's gain is the label, or 2^label - 1."),
        only=("evaluate", "compare"),
    ),
    Option(
        "empty_queries",
        Literal["skip", "zero"] | None,
        None,
        Flag("skip|zero", "Ranking: leave out a query with nothing relevant, or score it 0."),
        only=("evaluate", "compare"),
    ),
    Option(
        "relevant_from",
        float | None,
        None,
        Flag("GRADE", "Ranking: the lowest relevant grade. Default: any above 0.", Spelling.NUMBER),
        only=("evaluate", "compare"),
    ),
    Option(
        "unretrieved",
        Literal["count", "ignore"],
        "count",
        Flag("count|ignore", "Ranking: whether a relevant item with no score is a miss."),
        only=("evaluate", "compare"),
    ),
    Option(
        "better",
        Literal["higher", "lower"],
        "higher",
        Flag("higher|lower", "Mean: which way the score improves. Default: higher."),
        only=("evaluate", "compare"),
    ),
    Option("weight", str | None, None, Flag("COLUMN", "Each row's sampling weight.")),
    Option("count", str | None, None, Flag("COLUMN", "How many identical rows each row stands for.")),
    Option("scale", str | None, None, Flag("COLUMN", "Regression: the scale of each row's series, for MASE or RMSSE.")),
    Option("positive", _Class | None, None, Flag("VALUE", "The positive class, unless 1 or true.")),
    Option("classes", list[_Class] | None, None, Flag("A,B,...", "The classes, in the scores' order.", Spelling.NAMES)),
    Option(
        "threshold",
        float | None,
        None,
        Flag("X", "Positive from this score up. Default: 0.5, for probabilities.", Spelling.NUMBER),
    ),
    Option("metrics", list[str] | None, None, Flag("A,B,...", "Compute only these metrics.", Spelling.NAMES)),
    Option(
        "charts",
        bool | None,
        None,
        Flag(None, "Collect curves. Default: for a report or a JSON file.", Spelling.SWITCH),
    ),
    Option(
        "custom",
        dict[str, str | dict[str, str]] | None,
        None,
        Flag("NAME=SQL", "A metric: the mean of an expression.", Spelling.PAIRS),
    ),
    Option(
        "slices",
        list[_Columns] | None,
        None,
        Flag("COLUMN", "Also evaluate each value of a column. A,B crosses two.", Spelling.SLICINGS, "--slice"),
    ),
    Option(
        "costs",
        dict[str, float | str] | list[list[float]] | None,
        None,
        Flag(
            "COSTS", "fp=1,fn=5 or fn=COLUMN, or a matrix with a row for each actual class: '0,1;5,0'.", Spelling.COSTS
        ),
    ),
    Option(
        "on_invalid",
        Literal["error", "drop"],
        "error",
        Flag("error|drop", "Fail on null, NaN or infinite values, or drop and count them."),
    ),
    Option(
        "baseline",
        bool,
        False,
        Flag(None, "Score the best constant too. Default: yes.", Spelling.SWITCH),
        config_default=True,
    ),
    Option(
        "confidence",
        float | None,
        None,
        Flag("LEVEL", "The intervals' level. Default: 0.95.", Spelling.NUMBER),
        config_default=0.95,
    ),
    Option(
        "auc_interval",
        Literal["score", "normal"],
        "score",
        Flag("score|normal", "How the interval of ROC AUC is found. Default: score."),
    ),
    Option(
        "cluster",
        _Columns | None,
        None,
        Flag("COLUMN", "Rows that share this are not independent.", Spelling.COLUMNS),
    ),
    Option("seed", int, 0, Flag("N", "Seeds the hash that groups clusters. Default: 0.", Spelling.INTEGER)),
    Option(
        "engine",
        Literal["auto", "local", "spark"],
        "auto",
        Flag("auto|local|spark", "Work in this process or on Spark. Default: by the input."),
    ),
    Option("title", str | None, None, Flag("TEXT", "The report's heading."), only=("evaluate", "compare")),
)

DEFAULTS = {option.name: option.default for option in OPTIONS if option.default is not Unset.REQUIRED}

ESTIMATE_OPTIONS = (
    *("task", "label", "score", "prediction", "threshold", "positive", "classes", "weight", "count"),
    *("metrics", "slices", "on_invalid", "confidence", "engine", "title"),
)
"""Those that `estimate` takes too."""

TASK_OPTIONS = (
    "label",
    "positive",
    "classes",
    "costs",
    "count",
    "scale",
    "quantiles",
    "query",
    "item",
    "catalog",
    "gain",
    "empty_queries",
    "relevant_from",
    "unretrieved",
    "better",
)
"""The options that a task takes only if it says so."""
