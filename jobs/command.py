"""Any command under spark-submit: spark-submit jobs/command.py accept --config job.yaml --date D --reason TEXT"""

from evalspark import main

if __name__ == "__main__":
    main()
