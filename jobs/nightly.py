"""`evalspark nightly` under spark-submit: spark-submit jobs/nightly.py --config conf/nightly.yaml --date 2026-12-24"""

import sys

from evalspark import main

if __name__ == "__main__":
    main(["nightly", *sys.argv[1:]])
