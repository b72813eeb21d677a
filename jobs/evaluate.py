"""`evalspark evaluate` under spark-submit: spark-submit jobs/evaluate.py --config conf/evaluate.yaml"""

import sys

from evalspark import main

if __name__ == "__main__":
    main(["evaluate", *sys.argv[1:]])
