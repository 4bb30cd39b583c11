"""Streams of items from one group of actors to another.

handle.py has the calls that programs make. In the driver, directory.py knows the members and adds
to them. In an actor, member.py holds its ends of the pipe: a producer.py and a consumer.py, which
talk over the communicators of fan_out.py. redelivery.py and claims.py extend those two ends, so
that no item is lost with a consumer.
"""

from troupe.ray._pipe.handle import Pipe, pipe

__all__ = ["Pipe", "pipe"]
