"""`evalspark explain` under spark-submit: spark-submit jobs/explain.py --config explain.yaml"""

import sys

from evalspark import main

if __name__ == "__main__":
    main(["explain", *sys.argv[1:]])
