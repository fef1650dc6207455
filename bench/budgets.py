"""What each step down in the budget saves and costs."""
import json
import statistics
import tempfile
import time
from pathlib import Path
from typing import Iterator, Union

import applications
from applications import Application, Job
from measure import Command, compare, interleave, quotient
from report import Exhibit, Group, Row, ratio_row
from workshop import HERE, ROOT, Workshop

PERCENTAGES = (10, 20, 30, 40, 50, 60, 80, 100)
ROUNDS, LATENCY_ROUNDS = 5, 400
TARGETS = {("budget of 50%", "p99"): 2.0}
PLOT = "images/budget.svg"


def code_that_runs(job: Job) -> int:
    return int(job.statistics()["peak_resident_bytes"])


def curves(application: Application) -> dict[str, object]:
    workshop, packed, native = application.workshop, application.job(application.packed), application.job(
        application.native)
    code = code_that_runs(packed)
    jobs = [packed.with_env(THAW_BUDGET=code * percentage // 100) for percentage in PERCENTAGES]
    peer, *series = interleave([native, *jobs], ROUNDS)

    def rss(job: Job) -> float:
        return statistics.median(job.memory(workshop).rss for _ in range(3))

    native_rss = rss(native)
    return {"name": f"{application.name} ({code / 1024:,.0f} KiB)", "budget": PERCENTAGES,
            "time": [compare(runs, peer, lambda run: run.cpu).ratio for runs in series],
            "memory": [rss(job) - native_rss for job in jobs],
            "held": [100 * job.statistics()["resident_bytes"] / code for job in jobs]}


def latencies(job: Job) -> list[float]:
    """In microseconds, sorted. Every reply is small enough to come in one piece."""
    times: list[float] = []

    def ask_one_by_one(folder: Path) -> None:
        with applications.redis_connect(folder) as connection:
            for request in applications.redis_requests(LATENCY_ROUNDS):
                start = time.perf_counter()
                connection.sendall(request)
                connection.recv(1 << 16)
                times.append(1e6 * (time.perf_counter() - start))
            connection.sendall(b"SHUTDOWN NOSAVE\r\n")

    Job(job.words, job.env, client=ask_one_by_one).run()
    return sorted(times)


def latency_rows(redis: Application) -> Iterator[Row]:
    packed = redis.job(redis.packed)
    code = code_that_runs(packed)
    jobs = {"no budget": packed, **{f"budget of {share}%": packed.with_env(THAW_BUDGET=code * share // 100)
                                    for share in (50, 20)}}
    rounds = [[latencies(job) for job in (redis.job(redis.native), *jobs.values())] for _ in range(ROUNDS)]
    for name, share in (("p99", 0.99), ("p99.9", 0.999)):
        native, *ours = (statistics.median(times[int(share * len(times))] for times in runs) for runs in zip(*rounds))
        for setting, value in zip(jobs, ours):
            yield ratio_row(f"Packed Redis, {setting}: {name} of a request, against native", quotient(value, native),
                            "µs", TARGETS.get((setting, name)))
    for setting, job in list(jobs.items())[1:]:
        with tempfile.NamedTemporaryFile() as file:
            latencies(job.with_env(THAW_STATS=file.name))
            counters = json.loads(Path(file.name).read_text())
        yield ratio_row(f"Packed Redis, {setting}: peak of resident bodies, against the budget",
                        quotient(counters["peak_resident_bytes"] / 1024, counters["budget_bytes"] / 1024), "KiB")


def measure(workshop: Workshop) -> Iterator[Union[Row, Exhibit]]:
    redis = applications.redis(workshop)
    yield from latency_rows(redis)
    data = [curves(one) for one in (applications.sqlite(workshop), redis, applications.cppcheck(workshop))]
    # Debian's matplotlib is there for Debian's Python.
    Command(["/usr/bin/python3", HERE / "plot.py", ROOT / "docs" / PLOT, json.dumps(data)]).run()
    yield Exhibit(f"![Time, memory and resident code against the budget]({PLOT})")


GROUP = Group("budgets", "Time, memory and latency against the budget", f"""
    The programs and workloads of the section above, packed with no profile. A budget is a share of the code that the
    workload pages in with none, whose size the legend gives. Time is CPU time over {ROUNDS} rounds, and memory is the
    whole process's RSS at exit. Where resident code stays above the diagonal, the working set did not fit, and the
    pager backed off.

    Latency is the round trip of {len(applications.redis_requests(LATENCY_ROUNDS)):,} commands, sent one at a time over
    a Unix socket from Python, the first call of each included; the median of {ROUNDS} runs. These commands keep about
    60% of the code in use, so the pager [exceeds](internals/paging.md#the-policy) both budgets to keep them quick.
    """, measure)
