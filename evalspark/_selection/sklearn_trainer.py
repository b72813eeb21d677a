"""Train scikit-learn-style estimators: the rows travel to every task, and each task makes one fit.

Predictions come back packed and wait on the driver to be scored, so no scan repeats a fit.
"""

import math
import pickle
import zlib
from collections.abc import Mapping, Sequence
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
from numpy.typing import NDArray
from pyspark import cloudpickle
from pyspark.sql import Column, DataFrame, Window
from pyspark.sql import functions as F
from pyspark.sql import types as T

from evalspark._kernels import fitting
from evalspark._selection.failures import reason_or_raise
from evalspark._selection.fits import TEST, Fit, collected, group_of
from evalspark._selection.folds import FoldRoles
from evalspark._selection.names import ESTIMATE, GROUP, PREFIX, SCORE
from evalspark._selection.problem import Problem, plain_values
from evalspark._selection.progress import Progress
from evalspark._spark.columns import column
from evalspark._spark.frames import from_pandas

IDENTITY, COPY, MATCHED = (f"{PREFIX}_{name}" for name in ("identity", "copy", "matched"))
HELD_BYTES = 128 * 2**20
MOST_HELD_FITS = 2_000
BYTES_PER_SCORING_TASK = 2 * 2**20
# Progress is known only when a job ends, so a long search is cut into about this many.
JOBS = 10
LEAST_FITS_PER_JOB = 60
# Leave-one-out makes thousands of fits that each take less time than starting a task does.
TASKS_FOR_TINY_FITS = 8
TINY_VALUES = 50_000
_CHANGED = "The data changed after it was cross-validated, so its rows no longer match the predictions. Run it again."


class SklearnTrainer:
    def __init__(self, problem: Problem, folds: FoldRoles, total_fits: int) -> None:
        self._problem, self._folds, self._spark = problem, folds, folds.frame.sparkSession
        self._fits_per_job = max(LEAST_FITS_PER_JOB, math.ceil(total_fits / JOBS))
        self._features = fitting.Features(problem.features, problem.categories)
        self._collect()
        width = len(problem.target.classes) if problem.task.scores_each_class else 1
        self.capacity = int(np.clip(HELD_BYTES // (len(self._share) * (16 + 8 * width)), 1, MOST_HELD_FITS))

    def _feature_values(self, schema: T.StructType) -> list[Column]:
        return [plain_values(schema[name]).alias(f"x{index}") for index, name in enumerate(self._problem.features)]

    def _collect(self) -> None:
        """Bring the rows to the driver, in an order that no partitioning can change."""
        problem, folds = self._problem, self._folds
        training = [*self._feature_values(folds.frame.schema), problem.encoded_label().alias("label")]
        if problem.fit_weight:
            training.append(column(problem.fit_weight).cast("double").alias("weight"))
        read = [*problem.features, problem.label, *([problem.fit_weight] if problem.fit_weight else [])]
        ordering = folds.row_order(read)
        order = [value.alias(f"order{index}") for index, value in enumerate(ordering)]
        self._identity = F.xxhash64(*ordering).alias(IDENTITY)
        sampling = folds.share(problem.options.seed).alias("share"), folds.packed().alias("folds")
        rows = folds.frame.select(*training, *problem.hidden(), *sampling, *order, self._identity)
        table = collected(rows).sort_by([(f"order{index}", "ascending") for index in range(len(order))])
        table = table.combine_chunks()

        self._rows = fitting.to_bytes(table.select(range(len(training))))
        self._carried = fitting.to_bytes(table.select(problem.hidden_names))
        self._carried_fields = [T.StructField(name, rows.schema[name].dataType) for name in problem.hidden_names]
        self._identities = fitting.to_bytes(table.select([IDENTITY]))
        self._share = table["share"].to_numpy()
        packed = table["folds"].combine_chunks()
        self._packed_folds = (packed if pa.types.is_integer(packed.type) else packed.flatten()).to_numpy()

    def close(self) -> None:
        del self._rows, self._carried, self._share, self._packed_folds

    def _roles(self, fit: Fit) -> NDArray[np.int8]:
        roles = self._folds.roles(self._packed_folds, fit.fold)
        return np.where((roles > 0) & (self._share >= fit.candidate.fraction), 0, roles).astype(np.int8)

    def fit(self, fits: Sequence[Fit], progress: Progress) -> None:
        for start in range(0, len(fits), self._fits_per_job):
            wave = fits[start : start + self._fits_per_job]
            self._run_apart_if_needed(wave)
            progress.advance(len(wave))

    def _run_apart_if_needed(self, fits: Sequence[Fit]) -> None:
        """A candidate that kills its worker fails the whole job, so then each candidate gets a job of its own."""
        try:
            self._run(fits)
        except Exception as error:
            reason, candidates = reason_or_raise(error), dict.fromkeys(fit.candidate for fit in fits)
            if len(candidates) > 1:
                for candidate in candidates:
                    self._run_apart_if_needed([fit for fit in fits if fit.candidate is candidate])
            else:
                for fit in fits:
                    fit.error = reason

    def _run(self, fits: Sequence[Fit]) -> None:
        estimators = {candidate: candidate.build() for candidate in {fit.candidate for fit in fits}}
        pickled = {candidate: cloudpickle.dumps(estimator) for candidate, estimator in estimators.items()}
        orders = [
            fitting.Order(
                pickled[fit.candidate],
                zlib.compress(self._roles(fit).tobytes(), 1),
                _weight_parameter(estimators[fit.candidate]) if self._problem.fit_weight else None,
                fit.predict,
                fit.keep_model,
            )
            for fit in fits
        ]
        work = partial(
            fitting.fit_orders,
            orders=orders,
            rows=self._rows,
            features=self._features,
            target=self._problem.target,
            dump=cloudpickle.dump,
        )
        tiny = self._folds.leaves_one_out and len(self._rows) <= 8 * TINY_VALUES
        tasks = min(len(fits), TASKS_FOR_TINY_FITS) if tiny else len(fits)
        for row in self._spark.range(0, len(fits), 1, tasks).mapInArrow(work, "blob binary").collect():
            number, outcome = pickle.loads(row.blob)
            fit = fits[number]
            fit.error, fit.warnings = outcome.get("error"), outcome["warnings"]
            if fit.error is None:
                fit.score_kind, fit.predictions = outcome["score_kind"], outcome["parts"]
                fit.fit_seconds, fit.predict_seconds = outcome["fit_seconds"], outcome["predict_seconds"]
                fit.model_bytes, fit.model = outcome["model_bytes"], outcome.get("model")

    def _answer_fields(self, fit: Fit, estimate: T.DataType) -> list[T.StructField]:
        score = T.ArrayType(T.DoubleType()) if self._problem.task.scores_each_class else T.DoubleType()
        fields = [T.StructField(ESTIMATE, estimate), T.StructField(SCORE, score)]
        return fields[:1] if fit.score_kind == "none" else fields

    def predictions(self, numbers: Mapping[Fit, int], parts: Sequence[int]) -> DataFrame | pa.Table:
        problem = self._problem
        blobs = [
            (group_of(number, part), blob)
            for fit, number in numbers.items()
            for part, blob in fit.predictions.items()
            if part in parts
        ]
        packed = pd.DataFrame(blobs, columns=["group", "blob"])
        estimate = problem.schema[problem.label].dataType if problem.task.has_classes else T.DoubleType()
        answers = self._answer_fields(next(iter(numbers)), estimate)
        schema = T.StructType([*self._carried_fields, *answers, T.StructField(GROUP, T.IntegerType())])
        unpack = partial(
            fitting.unpack_predictions, carried=self._carried, class_texts=problem.class_texts, names=schema.names
        )
        names = problem.names_for_engine(schema.names)
        if not problem.options.custom:
            return pa.Table.from_batches(unpack([pa.RecordBatch.from_pandas(packed)])).rename_columns(names)
        return self._on_spark(packed).mapInArrow(unpack, schema).toDF(*names)

    def _on_spark(self, packed: pd.DataFrame) -> DataFrame:
        tasks = math.ceil(sum(map(len, packed["blob"])) / BYTES_PER_SCORING_TASK)
        return from_pandas(packed, self._spark).coalesce(tasks)

    def out_of_fold(self, fits: Sequence[Fit]) -> DataFrame:
        """Only some columns came to the driver, so the predictions find their rows by a hash of those."""
        packed = pd.DataFrame([(fit.fold, fit.predictions[TEST]) for fit in fits], columns=["group", "blob"])
        answers = self._answer_fields(fits[0], T.DoubleType())
        schema = T.StructType([T.StructField(IDENTITY, T.LongType()), *answers, T.StructField(GROUP, T.IntegerType())])
        unpack = partial(fitting.unpack_predictions, carried=self._identities, class_texts=[], names=schema.names)
        predicted = self._on_spark(packed).mapInArrow(unpack, schema)
        tested = self._folds.frame.select("*", self._identity).withColumn(GROUP, F.explode(self._folds.tested_in()))
        # Equal rows are numbered, so that each meets one prediction.
        copy = F.row_number().over(Window.partitionBy(GROUP, IDENTITY).orderBy(IDENTITY))
        tested, predicted = tested.withColumns({COPY: copy, MATCHED: F.lit(True)}), predicted.withColumn(COPY, copy)
        joined = tested.join(predicted, [GROUP, IDENTITY, COPY], "full")
        return joined.where(
            F.when(F.col(MATCHED) & F.col(ESTIMATE).isNotNull(), True).otherwise(F.raise_error(_CHANGED))
        )

    def apply(self, fit: Fit, rows: DataFrame, keep: Sequence[str]) -> DataFrame:
        kept = [T.StructField(name, rows.schema[name].dataType) for name in keep]
        schema = T.StructType([*kept, *self._answer_fields(fit, T.DoubleType())])
        target = self._problem.target
        work = partial(
            fitting.predict_batches, model=fit.model, features=self._features, target=target, names=schema.names
        )
        return rows.select(*self._feature_values(rows.schema), *keep).mapInArrow(work, schema)

    def final_model(self, fit: Fit) -> Any:
        return pickle.loads(fit.model)

    def release(self, fit: Fit, parts: Sequence[int]) -> None:
        fit.predictions = {part: blob for part, blob in (fit.predictions or {}).items() if part not in parts}


def _weight_parameter(estimator: Any) -> str:
    if hasattr(estimator, "steps"):
        name, last = estimator.steps[-1]
        return f"{name}__{_weight_parameter(last)}"
    return "sample_weight"
