"""The weight store: trainers publish versions of their tensors, and any process pulls one.

The *directory* is a thread of the process that made the store, and holds no tensor. It knows which
*versions* are complete, and who has a *copy* of what. A trainer's copy is a snapshot of its shards.
A reader splits what it needs into *segments*, one for each set of trainers that hold the same
blocks, and asks the directory for a source of each:

- A copy on its own node it maps, and reads straight into its arrays.
- Any other it fetches into a copy of its own, which it relays to later readers as that fills.

A holder may reuse a copy's memory at any time, having first withdrawn the copy's *stamp*. A reader
checks the stamp after it has read, and so never accepts bytes of another version.

| file | its job |
| --- | --- |
| `store.py` | The handle that users hold |
| `directory.py`, `versions.py` | The directory's calls; the rules for keeping versions |
| `catalog.py`, `plan.py` | Where a version's blocks are; which pieces of them a reader needs |
| `participant.py`, `copies.py` | A process's part in one store; the copies that it serves |
| `publish.py`, `pull.py`, `fetch.py` | The two calls; reading one segment |
| `state.py`, `blocks.py` | Naming the user's arrays; copying between them and raw memory |
"""

from troupe.ray._weights.store import WeightStore, weight_store

__all__ = ["WeightStore", "weight_store"]
