"""Making the name "troupe" known to Ray."""

import threading
from collections.abc import Iterable
from typing import Any

from ray.actor import ActorHandle

from troupe._timeouts import check_join_timeout
from troupe.ray._actors import ask_all, checked_actors
from troupe.ray._support import require

_lock = threading.Lock()


def register(actors: Iterable["ActorHandle[Any]"] = (), *, timeout: float = 60) -> None:
    """Makes "troupe" a backend of `ray.util.collective` and a Ray tensor transport.

    It does so in the caller and in `actors`, and lasts through their restarts. An actor may also
    call it itself. Calling it again does no harm.

    Args:
        actors: The actors that will use the name.
        timeout: Seconds to wait for a busy actor now, and later for a rank that is missing from
            its collective group.

    Raises:
        troupe.TimeoutError: An actor was still busy or restarting after `timeout`.
        troupe.PeerLostError: An actor has died.
        troupe.Error: This version of Ray is not supported.
    """
    members = checked_actors("register", actors)
    check_join_timeout("register", timeout, may_be_zero=False)
    require(
        "register",
        "ray.util.collective.backend_registry:register_collective_backend",
        "ray.experimental.rdt.util:transport_manager_info",
        "ray.experimental:RDTManager.wait_until_custom_transports_registered",
        "ray._private.serialization:SerializationContext.serialize_rdt_objects",
        "ray._private.state:actors",
        "ray._private.state:GlobalState._connect_and_get_accessor",
        "ray._private.function_manager:make_function_table_key",
    )
    # Not before, as it needs those parts of Ray.
    from troupe.ray._restarts import register_after_restarts

    register_after_restarts(timeout)
    register_here(timeout)
    ask_all("register", members, lambda _actor: register(timeout=timeout), timeout)


def register_here(timeout: float = 60) -> None:
    from troupe.ray import _group, _transport  # Only now, as Ray imports PyTorch for them.

    with _lock:
        _group.register(timeout)
        _transport.register()
