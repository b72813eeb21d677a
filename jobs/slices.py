"""`evalspark slices` under spark-submit: spark-submit jobs/slices.py --config conf/slices.yaml"""

import sys

from evalspark import main

if __name__ == "__main__":
    main(["slices", *sys.argv[1:]])
