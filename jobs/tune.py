"""`evalspark tune` under spark-submit: spark-submit jobs/tune.py --config conf/tune.yaml"""

import sys

from evalspark import main

if __name__ == "__main__":
    main(["tune", *sys.argv[1:]])
