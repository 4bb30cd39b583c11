"""Which cases each table has, and where and on how many ranks they run."""

from collections.abc import Callable
from dataclasses import dataclass

import libraries
from libraries import Library

SIZES = "8 3000 64K 1M"
PART_BYTES_PER_CORE = 128 << 20


@dataclass(frozen=True)
class Table:
    # In these, {parts} stands for the sizes of a case whose buffer has a part for every rank.
    cases: str
    rank_counts: tuple[int, ...] = (2,)
    place: Callable[[Library, bool], list[Library]] = libraries.on_own_cores
    own_options: str = ""  # For Troupe alone.

    def words(self, ranks: int) -> list[str]:
        cores = ranks if self.place is libraries.on_own_cores else 2
        return self.cases.format(parts=" ".join(map(str, part_sizes(ranks, cores)))).split()


def part_sizes(ranks: int, cores: int) -> list[int]:
    """Memory and time grow with the square of the ranks, so the largest sizes are cut down."""
    fitting = PART_BYTES_PER_CORE * cores // ranks**2
    largest = 1 << (fitting.bit_length() - 1)
    return sorted({min(size, largest) for size in (8, 3000, 64 << 10, 1 << 20)})


def rank_counts_for(cores: int) -> tuple[int, ...]:
    """2, 4, 8 and so on, and then every core."""
    return tuple(sorted({1 << power for power in range(1, cores.bit_length())} | {max(2, cores)}))


EVERY_CORE = rank_counts_for(libraries.core_count())
AFTER_ALLREDUCE = f"broadcast {SIZES} allgather {{parts}} alltoall {{parts}} comm-split"
COLLECTIVES = f"barrier allreduce {SIZES} {AFTER_ALLREDUCE}"
TABLES = {
    "messages": Table("ping-pong 8 200 3000 24000 64K 1M 64M stream 8 64K strided 64K reverse 8"),
    "collectives": Table(f"barrier allreduce {SIZES} 64M {AFTER_ALLREDUCE}", EVERY_CORE),
    "more-collectives": Table(
        f"reduce {SIZES} scan {SIZES} iallreduce {SIZES} gather {{parts}} scatter {{parts}}"
        " reduce-scatter {parts} allgatherv {parts} alltoallv {parts}",
        EVERY_CORE,
    ),
    "crowded": Table(COLLECTIVES, (8, 16, 24, 32), libraries.on_two_cores),
    "network": Table(
        f"ping-pong {SIZES} 16M stream {SIZES} 16M allreduce {SIZES} 16M",
        place=libraries.on_two_hosts,
    ),
    "cluster": Table(COLLECTIVES, (4 * libraries.RANKS_PER_HOST,), libraries.on_four_hosts),
    "one-sided": Table(
        f"put {SIZES} get {SIZES} accumulate 8 64K fetch-and-op 8 compare-and-swap 8"
        " put-records 256K get-records 256K"
    ),
    "files": Table("write-all 64K 1M 16M write-strided 64K 4M read-strided 64K 4M"),
    "one-copy": Table("ping-pong 64K 1M allreduce 64K 1M", own_options="--alloc-mem"),
}
# Every case of the benchmark is in some table.
CASES = sorted({word for table in TABLES.values() for word in table.words(2) if word[0].isalpha()})
