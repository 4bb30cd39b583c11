"""Taking a snapshot of a trainer's shards, and telling the directory."""

from typing import Any

from troupe.ray._weights.blocks import Region, aligned, assign
from troupe.ray._weights.catalog import Published, spans_of
from troupe.ray._weights.copies import SharedMemory
from troupe.ray._weights.participant import Session
from troupe.ray._weights.state import Held, sources_in


def publish(session: Session, trainer: int, state: Any, number: int) -> None:
    participant = session.participant
    with participant.publishing:
        try:
            sources = sources_in(state)
        except (TypeError, ValueError) as error:  # Readers may be waiting for this version.
            session.call("refuse", trainer, number, str(error))
            raise
        layout, size = _lay_out(sources)
        kept = session.call("begin", trainer, number, participant.address)
        try:
            snapshot = participant.copies.add(_make_room(session, kept, size))
            participant.snapshots.append(snapshot)
            _write(sources, layout, snapshot.memory)
        except Exception as error:
            session.call("refuse", trainer, number, str(error))
            raise
        participant.copies.fill(snapshot, size)
        session.call("commit", trainer, number, snapshot.stamp, layout)


def _lay_out(sources: dict[str, Held]) -> tuple[dict[str, Published], int]:
    layout, end = {}, 0
    for name, held in sources.items():
        layout[name] = Published(held.dtype, held.item_bytes, held.shape, [])
        for shard in held.shards:
            region = Region.of(box := shard.box, box, aligned(end), held.item_bytes)
            layout[name].blocks.append((spans_of(box), region.place))
            end = region.place + region.size
    return layout, end


def _make_room(session: Session, kept: list[str], size: int) -> SharedMemory:
    """Reuses an old snapshot's memory if it can, since faulting pages in costs more than a copy."""
    participant = session.participant
    unwanted = [each for each in participant.snapshots if each.stamp not in kept]
    participant.snapshots = [each for each in participant.snapshots if each.stamp in kept]
    spares = [participant.copies.withdraw(each) for each in unwanted]
    fitting = next((memory for memory in spares if memory.size == size), None)
    for memory in spares:
        if memory is not fitting:
            memory.release()
    return fitting or SharedMemory(size)


def _write(sources: dict[str, Held], layout: dict[str, Published], memory: SharedMemory) -> None:
    memory.reserve(memory.size)
    for name, held in sources.items():
        for shard, (_, place) in zip(held.shards, layout[name].blocks, strict=True):
            region = Region.of(box := shard.box, box, place, held.item_bytes)
            assign(region.view(memory.bytes, held.dtype, held.kind), shard.array)
