"""Gather feature columns into the vector that MLlib wants."""

from collections.abc import Sequence

from pyspark.ml import Transformer
from pyspark.ml.feature import SQLTransformer, VectorAssembler
from pyspark.sql import DataFrame

from evalspark._selection.names import PREFIX, unused
from evalspark._spark.columns import column, quoted

FEATURES = f"{PREFIX}_features"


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
