"""`evalspark history` under spark-submit: spark-submit jobs/history.py --table ml.evaluations"""

import sys

from evalspark import main

if __name__ == "__main__":
    main(["history", *sys.argv[1:]])
