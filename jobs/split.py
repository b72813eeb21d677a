"""`evalspark split` under spark-submit: spark-submit jobs/split.py --config conf/split.yaml"""

import sys

from evalspark import main

if __name__ == "__main__":
    main(["split", *sys.argv[1:]])
