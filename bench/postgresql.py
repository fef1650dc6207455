"""Debian's PostgreSQL with libthaw-orc preloaded, against the same server with its own ORC."""
import json
import re
import time
from typing import Iterator, Sequence

from measure import Command, Outcome, compare, interleave
from postgres_server import OPTIMISED, Server, cluster, install, with_thaw
from report import Group, Row, amount, limit_row, ratio_row
from workshop import Workshop

TABLES = """
create table customers as
    select i as id, 'customer ' || i as name, i % 5 as region, (i * 37 % 1000)::numeric(10, 2) as balance
    from generate_series(1, 50) i;
create table items as
    select i as id, 1 + i % 50 as customer, 1 + i % 9 as quantity, (i * 13 % 500)::numeric(10, 2) as price,
        (i % 10 / 100.0)::numeric(4, 2) as discount, date '2020-01-01' + i as shipped, chr(65 + i % 3) as flag
    from generate_series(1, 500) i;
analyze;
"""
FILTER = "select count(*), sum(quantity) from items where quantity between 2 and 7 and flag <> 'B' and id % 3 = 1"
REPORT = """select flag, sum(quantity), sum(price), sum(price * (1 - discount)), avg(quantity), avg(price),
    avg(discount), count(*) from items where shipped <= date '2021-03-01' group by flag order by flag"""
JOIN = """select region, name, sum(price * quantity) as revenue from items join customers on customers.id = customer
    where balance > 100 and shipped > date '2020-02-01' group by region, name order by revenue desc limit 10"""
QUERIES = [FILTER, REPORT, JOIN]
ROUNDS, CONNECTIONS = 7, 101
WARM_UP, MEASURED = 1_000, 10_000
KIB = 1 << 10


def psql(server: Server, statements: Sequence[str], options: str = "") -> Command:
    words = [word for statement in statements for word in ("-c", statement)]
    return Command([server.bin / "psql", "-qAtX", "-v", "ON_ERROR_STOP=1", *words], dict(server.environment(options)))


def jit_milliseconds(outcome: Outcome) -> float:
    """The mean for a query, but for the first turn, which loads LLVM and the server's bitcode."""
    plans = [json.loads(text)[0] for text in re.findall(r"^\[$.*?^\]$", outcome.output, re.M | re.S)][len(QUERIES):]
    return float(sum(plan["JIT"]["Timing"]["Total"] for plan in plans)) / len(plans)


def jit_time(title: str, servers: Sequence[Server], options: str, turns: int, at_most: float) -> Row:
    expected = psql(servers[0], QUERIES, "-c jit=off").run().output
    if psql(servers[0], QUERIES, options).run().output != expected:
        raise SystemExit("bench: the queries' results differ from those with jit=off")
    statements = [f"explain (analyze, format json) {query}" for query in QUERIES] * (1 + turns)
    ours, theirs = interleave([psql(server, statements, options) for server in servers], ROUNDS)
    return ratio_row(title, compare(ours, theirs, jit_milliseconds), "ms", at_most)


def first_query(servers: Sequence[Server]) -> Row:
    def connect(server: Server) -> Outcome:
        script = server.folder / "first.sql"
        script.write_text(FILTER)
        time.sleep(0.02)  # for the backend before it to end
        return Command([server.bin / "pgbench", "--no-vacuum", "--connect", "--transactions=1", "--file", script],
                       dict(server.environment())).run()

    def latency(outcome: Outcome) -> float:
        return float(re.findall(r"latency average = (\S+) ms", outcome.output)[0])

    ours, theirs = zip(*([connect(server) for server in servers] for _ in range(CONNECTIONS)))
    return ratio_row("A new connection and its first JIT query", compare(ours, theirs, latency), "ms", 1.25)


def growth(server: Server) -> float:
    """In KiB of the backend's own memory."""
    own_memory = "select substring(pg_read_file('/proc/self/status') from 'RssAnon:\\s*(\\d+)');\n"
    queries = [f"select from items where id = 0 and quantity > {number};\n" for number in range(WARM_UP + MEASURED)]
    before, after = server.sql("".join([*queries[:WARM_UP], own_memory, *queries[WARM_UP:], own_memory])).split()
    return int(after) - int(before)


def measure(workshop: Workshop) -> Iterator[Row]:
    postgresql = install()
    with cluster(postgresql) as ours, cluster(postgresql) as theirs, \
            ours.running(with_thaw(ours, workshop.bin.parent)), theirs.running({}):
        servers = [ours, theirs]
        for server in servers:
            server.sql(TABLES, "-c jit=off")
        yield jit_time("JIT time of a query, unoptimised", servers, "", 20, 0.50)
        yield jit_time("The same, inlined and optimised", servers, OPTIMISED, 2, 1.00)
        yield first_query(servers)
        row = limit_row(f"Growth of a backend over {MEASURED:,} JIT queries, after the first {WARM_UP:,}", growth(ours),
                        "KiB", KIB)
        row.peer = amount(growth(theirs), "KiB")
        yield row


GROUP = Group("postgresql", "Under PostgreSQL", f"""
    Debian's server runs twice, unmodified: with `libthaw-orc` preloaded and `THAW_KEEP_HELPER=1`, and with its own ORC
    as the peer. Both compile every query. The queries are a filter, a report with eight aggregates, and a join.

    JIT time is the total that `EXPLAIN ANALYZE` gives, as the mean of the three queries in a warm backend and the
    median of {ROUNDS} rounds. It includes PostgreSQL's own building, inlining and optimising of IR, which is the same
    on both sides. A new connection is timed by `pgbench --connect`, with the filter, as the median of {CONNECTIONS}.
    Growth is that of the backend's anonymous resident memory.
    """, measure)
