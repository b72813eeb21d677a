"""`make demo`: split New York's flights by time, fit models on the early months, and judge them on the later ones."""

import os
import shlex
import shutil
import subprocess
import sys
import sysconfig
from pathlib import Path

from demos import flight_data
from evalspark._cli.failures import explained
from evalspark._io.spark.session import spark_session
from evalspark._present import terminal
from evalspark.splits._check import check_split

SPARK_SUBMIT = [
    *("spark-submit", "--master", "local[*]", "--properties-file", "conf/spark.conf"),
    *("--driver-java-options", "-Dlog4j2.configurationFile=conf/log4j2.properties"),
]


def step(title: str) -> None:
    terminal.say()
    terminal.say(f"== {title}", "bold")


def prepare() -> None:
    step("Split by time: train on January to September, test on October to December")
    with terminal.progress("Starting Spark") as now:
        spark = spark_session()
        now("Loading the flights")
        flights = flight_data.load_flights(spark)
        arrived = flight_data.arrived(flights)
        everything, labelled = flights.count(), arrived.count()
        now("Checking the split")
        [fold] = flight_data.SPLITTER.split(arrived)
        features = ["carrier", "origin", "hour", "distance", "dep_delay"]
        check = check_split(fold.train, fold.test, key="flight_id", time="scheduled_at", label="late", columns=features)
    terminal.say(f"{everything:,} flights, of which {everything - labelled:,} were cancelled or diverted.")
    terminal.say(repr(check))

    step("Fit two late-arrival classifiers and a delay regressor with MLlib")
    with terminal.progress("Fitting and scoring"):
        terminal.say(f"Wrote {flight_data.write_predictions(fold.train, fold.test)}")
    spark.stop()


def submit(job: str, config: str) -> None:
    command = [*SPARK_SUBMIT, f"jobs/{job}.py", "--config", f"conf/{config}.yaml"]
    terminal.say(f"$ {shlex.join(command)}\n", "dim")
    # The environment need not be activated, so point spark-submit at this Python.
    path = os.pathsep.join([sysconfig.get_path("scripts"), os.environ.get("PATH", "")])
    environment = {"SPARK_LOCAL_IP": "127.0.0.1", **os.environ, "PATH": path, "PYSPARK_PYTHON": sys.executable}
    # spark-submit pipes the job's output, so the job cannot ask the terminal for its width.
    if sys.stdout.isatty():
        environment["COLUMNS"] = str(shutil.get_terminal_size().columns)
    if code := subprocess.run(command, env=environment, check=False).returncode:
        raise SystemExit(code)


def main() -> None:
    os.chdir(Path(__file__).resolve().parent.parent)
    with explained():
        prepare()
    step("How good is the classifier that knows the departure delay?")
    submit("evaluate", "evaluate")
    step("On which flights is it weakest?")
    submit("slices", "slices")
    step("How far off is the regressor, in minutes?")
    submit("evaluate", "evaluate-regression")
    step("Does it beat the classifier that knows only the timetable?")
    submit("compare", "compare")
    terminal.say()
    terminal.say(f"Flights report: {(flight_data.FOLDER / 'report.html').resolve()}", "bold")
    terminal.say(f"Its weak slices: {(flight_data.FOLDER / 'weak-slices.html').resolve()}", "bold")


if __name__ == "__main__":
    main()
