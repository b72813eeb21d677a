"""`make demo-tune`: which of four model families reads handwritten digits best?

The 1,797 images are from Optical Recognition of Handwritten Digits by E. Alpaydin and C. Kaynak (UCI Machine Learning
Repository, CC BY 4.0), as bundled with scikit-learn.
"""

from pathlib import Path

import pandas as pd
from sklearn.datasets import load_digits

from evalspark import splits
from evalspark._cli import main as cli
from evalspark._cli.failures import explained
from evalspark._io.spark.session import spark_session
from evalspark._present import terminal

FOLDER = Path("out/digits")
CONFIG = "conf/tune.yaml"


def write_digits() -> None:
    pixels, digit = load_digits(return_X_y=True)
    images = pd.DataFrame({"id": range(len(digit)), "pixels": list(pixels), "digit": digit})
    FOLDER.mkdir(parents=True, exist_ok=True)
    images.to_parquet(FOLDER / "all.parquet")
    everything = spark_session().read.parquet(str((FOLDER / "all.parquet").resolve()))
    [fold] = splits.Holdout(0.2, key="id", stratify="digit").split(everything)
    for name, rows in (("train", fold.train), ("holdout", fold.test)):
        rows.write.parquet(str((FOLDER / f"{name}.parquet").resolve()), mode="overwrite")


def main() -> None:
    with explained(), terminal.progress("Setting aside a fifth of the digits"):
        write_digits()
    terminal.say(f"$ evalspark tune --config {CONFIG}", "bold")
    cli.main(["tune", "--config", CONFIG])
    terminal.say(f"Report: {(FOLDER / 'report.html').resolve()}")


if __name__ == "__main__":
    main()
