"""`evalspark compare` under spark-submit: spark-submit jobs/compare.py --config conf/compare.yaml"""

import sys

from evalspark import main

if __name__ == "__main__":
    main(["compare", *sys.argv[1:]])
