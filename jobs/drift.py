"""`evalspark drift` under spark-submit: spark-submit jobs/drift.py today --reference train --columns p,country"""

import sys

from evalspark import main

if __name__ == "__main__":
    main(["drift", *sys.argv[1:]])
