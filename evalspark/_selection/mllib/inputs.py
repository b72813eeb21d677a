"""What an MLlib estimator is given: check that it can learn the problem, and gather the features into its vector."""

from collections.abc import Sequence

from pyspark.ml import Transformer
from pyspark.ml.feature import SQLTransformer, VectorAssembler
from pyspark.ml.regression import Regressor
from pyspark.sql import DataFrame

from evalspark._core.errors import InputError
from evalspark._io.spark.columns import column, quoted
from evalspark._kernels.vectors import is_vector
from evalspark._selection.candidates.candidate import Candidate
from evalspark._selection.mllib import stages
from evalspark._selection.problem import PREFIX, Problem, unused

FEATURES = f"{PREFIX}_features"


def check_estimator(problem: Problem, candidate: Candidate) -> None:
    estimator, predictor = candidate.estimator, stages.predictor_of(candidate.estimator)
    label = stages.setting(predictor, "labelCol")
    if problem.is_classification and (label is None or isinstance(predictor, Regressor)):
        raise InputError(f"{type(predictor).__name__} is not a classifier. Use one, or task='regression'.")
    # The label is written to labelCol, where an earlier stage could take it for the feature that it replaced.
    replaces = label and label.lower() in (name.lower() for name in problem.columns if name != problem.label)
    matters = replaces and (predictor.isSet("labelCol") or predictor is not estimator)
    if matters and not stages.makes_own_label(estimator):
        raise InputError(
            f"{candidate.name} has labelCol={label!r}, which is a column of the data, but label is {problem.label!r}. "
            "Make them the same: classes of any type are indexed for it."
        )
    if problem.fit_weight and not predictor.hasParam("weightCol"):
        raise InputError(f"{type(predictor).__name__} cannot train with weights. Leave out fit_weight.")
    wanted = stages.vector_input(estimator, problem.columns)
    if wanted and not problem.features and wanted not in problem.columns:
        raise InputError(
            f"{candidate.name} reads the column {wanted!r}, which is not in the data. Pass features=[...] to have "
            "it assembled."
        )
    for name in problem.features if wanted else []:
        found = problem.schema[name]
        if found.value_type is str and not is_vector(found.type):
            raise InputError(
                f"The feature {name!r} is {found.type_name}, but MLlib takes numbers, booleans and Vectors. "
                "Convert it, or pass a Pipeline that does (StringIndexer for text) and leave features out."
            )


class Assembler:
    def __init__(self, features: Sequence[str], columns: Sequence[str]) -> None:
        # VectorAssembler parses names, so it cannot read one with a dot or a backtick.
        awkward = [(index, name) for index, name in enumerate(features) if "." in name or "`" in name]
        self._aliases = {name: unused(f"_es_feature_{index}", columns) for index, name in awkward}
        self._inputs = [self._aliases.get(name, name) for name in features]

    def assemble(self, rows: DataFrame) -> DataFrame:
        aliased = rows.select("*", *(column(name).alias(alias) for name, alias in self._aliases.items()))
        return VectorAssembler(inputCols=self._inputs, outputCol=FEATURES).transform(aliased)

    def stages(self, output: str) -> list[Transformer]:
        """The same as pipeline stages, to stand in front of the model that the user keeps."""
        assembler = VectorAssembler(inputCols=self._inputs, outputCol=output)
        if not self._aliases:
            return [assembler]
        copies = ", ".join(f"{quoted(name)} AS {alias}" for name, alias in self._aliases.items())
        return [SQLTransformer(statement=f"SELECT *, {copies} FROM __THIS__"), assembler]
