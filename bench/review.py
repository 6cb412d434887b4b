#!/usr/bin/env python3
"""Time the review queue on a ledger of 100,000 trials. Use a release build."""

import json
from statistics import median

from filling import conclude, fill, sizes, trialrun
from measure import BenchError, describe_machine, run_script, scratch_folder

LIMIT_MS = 200


def main() -> None:
    args = sizes(__doc__)
    binary, size = args.binary.resolve(), args.runs * args.tasks * args.attempts

    with scratch_folder(args.scratch) as folder:
        print(describe_machine(folder))
        fill(binary, folder, args.tasks, [args.attempts] * args.runs)
        trialrun(binary, folder, "review", "enrol", "bench", "-d", "matches-no-task")
        queue = ["review", "queue", "--blind", "--reviewer", "bench"]
        found = json.loads(trialrun(binary, folder, *queue, "--json")[1])
        if found["total"] < size:
            raise BenchError("the queue does not hold the trials that it should")
        print(f"{found['total']} trials are waiting")
        slowest = 0.0
        for line in (queue, ["review", "show", found["trials"][0]["trial"]]):
            took = median(trialrun(binary, folder, *line)[0] for _ in range(7))
            slowest = max(slowest, took)
            print(f"{took:7.0f} ms  trialrun {' '.join(line)}")
    conclude(slowest, LIMIT_MS)


if __name__ == "__main__":
    run_script(main)
