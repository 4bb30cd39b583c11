"""The handle of a weight store."""

import base64
import contextlib
import json
from collections.abc import Iterable, Iterator, Mapping
from typing import Any

import ray
from ray.actor import ActorHandle

from troupe._arrays import Kind, allocate, convert
from troupe._errors import Error, describe
from troupe._numbers import checked_integer
from troupe._timeouts import check_timeout
from troupe.ray._actors import checked_actors, own_host
from troupe.ray._restarts import has_died
from troupe.ray._rpc import Address, deadline_after
from troupe.ray._weights.directory import Directory
from troupe.ray._weights.participant import Session
from troupe.ray._weights.publish import publish
from troupe.ray._weights.pull import Pull, VersionGoneError
from troupe.ray._weights.state import targets_in

_PREFIX = "troupe-weights:"
_BATCH_BYTES = 256 << 20
_TIME_TO_ANSWER = 5.0  # Beyond a pull's time-out, so that the directory can say why it was late.
_NOT_WHOLE = (
    "The arrays are not whole: they may hold parts of two versions, so pull again before using them"
)


class WeightStore:
    """Versions of a model's tensors, as returned by `weight_store`. Pass it to any actor or task.

    Args:
        address: A store's `address`. The result can pull, even in a process outside Ray.
    """

    def __init__(self, address: str) -> None:
        try:
            self._address = Address(*json.loads(base64.b64decode(address.removeprefix(_PREFIX))))
        except (AttributeError, TypeError, ValueError):
            raise ValueError(
                f"WeightStore: address is {address!r:.20}..., but must be a store's `address`; "
                "troupe.ray.weight_store makes a new store"
            ) from None
        self._trainers: dict[str, int] = {}  # By their actors' IDs.
        self._directory: Directory | None = None

    def __getstate__(self) -> dict[str, Any]:
        return self.__dict__ | {"_directory": None}

    def __repr__(self) -> str:
        return f"<troupe.ray.WeightStore at {self._address}>"

    @property
    def address(self) -> str:
        """The store as text. It holds a secret, so keep it out of logs."""
        return _text_of(self._address)

    def publish(self, state: Mapping[Any, Any], version: int) -> None:
        """Copies this trainer's tensors, and returns. It waits for no reader or other trainer.

        The version can be pulled once every trainer has published it.

        Args:
            state: The tensors by name: each an array, DTensor or `troupe.Shard`. In nested dicts,
                lists and tuples, the names are joined with dots. They may change afterwards.
            version: More than any that all trainers have published.

        Raises:
            troupe.MismatchError: This is the last trainer to publish the version, and the
                trainers' tensors do not fit together. Readers that wait for it get the same.
            troupe.Error: This actor is not one of the trainers, or the store has been closed.
        """
        number = checked_integer("publish", "version", version)
        actor = ray.get_runtime_context().get_actor_id() if ray.is_initialized() else None
        if actor not in self._trainers:
            raise Error(
                "publish: this process is not one of the store's trainers; call it in the actors "
                "that were given to weight_store"
            )
        try:
            with contextlib.closing(Session(self._address, deadline_after(None))) as session:
                publish(session, self._trainers[actor], state, number)
        except (Error, MemoryError, TypeError, ValueError) as error:
            error.args = (f"publish: {error}",)
            raise

    def pull(
        self,
        into: Mapping[Any, Any],
        at_least: int | None = None,
        *,
        version: int | None = None,
        relay: bool = True,
        timeout: float | None = None,
    ) -> int:
        """Fills arrays from the newest version that all trainers have published.

        Args:
            into: The arrays by name, as in `publish`. They may be any of the published tensors, in
                any layout and dtype. A JAX array is replaced in its dict or list.
            at_least: Waits for this version or a later one. With None, it waits for the first.
            version: In place of that, waits for exactly this version.
            relay: Whether to keep what comes from other nodes in host memory, for other readers.
            timeout: Seconds for the whole call, reading included, or None for no limit.

        Returns:
            The version that the arrays now hold.

        Raises:
            troupe.MismatchError: Names, shapes or dtypes do not fit, and it lists them. Or the
                version could not be published, or has been replaced.
            troupe.PeerLostError: A trainer has died. Its `rank` is its index in the trainers.
            troupe.TimeoutError: It has outlasted `timeout`.
            troupe.Error: The store has been closed.
        """
        with self._pulling("pull", at_least, version, relay, timeout) as (pull, least):
            targets = targets_in(into)
            while True:
                pull.pin(least, version is not None)
                with contextlib.suppress(VersionGoneError):
                    pull.read(targets)
                    break
            for held in targets.values():
                if held.finish is not None:
                    held.finish()
            return pull.number

    def items(
        self, version: int, *, kind: str = "torch", timeout: float | None = None
    ) -> Iterator[tuple[str, Any]]:
        """Reads every tensor of one version whole, a few at a time, as engines load them.

        It raises what `pull` does.

        Args:
            version: Waits for exactly this version.
            kind: The arrays' framework, such as "numpy" or "jax".
            timeout: Seconds until the last tensor has been read, or None for no limit.

        Yields:
            Each tensor's name, and a new array on the host: NumPy's, if that kind lacks its dtype.
        """
        if kind not in Kind.__members__:
            raise ValueError(f"items: kind is {kind!r}, but must be one of {[*Kind.__members__]}")
        number = checked_integer("items", "version", version)
        with self._pulling("items", None, number, True, timeout) as (pull, _):
            pull.pin(number, is_exact=True)
            for batch in pull.catalog.batches(_BATCH_BYTES):
                arrays = {
                    name: allocate(Kind[kind], each.dtype, [*each.shape], False, None)
                    for name, each in batch.items()
                }
                pull.read(targets_in(arrays))
                for name in batch:
                    yield name, convert(arrays.pop(name), Kind[kind])

    @contextlib.contextmanager
    def _pulling(
        self,
        call: str,
        at_least: int | None,
        version: int | None,
        relay: bool,
        timeout: float | None,
    ) -> Iterator[tuple[Pull, int | None]]:
        """Checks the arguments, and makes any exception say whether the arrays are whole."""
        check_timeout(call, timeout)
        if at_least is not None and version is not None:
            raise ValueError(f"{call}: both at_least and version were passed; pass only one")
        noun, given = ("at_least", at_least) if version is None else ("version", version)
        least = None if given is None else checked_integer(call, noun, given)
        deadline, pull = deadline_after(timeout), None
        try:
            with contextlib.closing(Session(self._address, deadline + _TIME_TO_ANSWER)) as session:
                pull = Pull(session, deadline, relay)
                yield pull, least
        except BaseException as error:
            has_written = pull is not None and pull.has_written
            is_ours = isinstance(error, Error) or type(error) in (TypeError, ValueError)
            if not (isinstance(error, Exception) or has_written):
                raise
            text = str(error) if is_ours else describe(error)
            outcome = _NOT_WHOLE if has_written else "Nothing has been written"
            text = f"{call}: {text}" + ("\n" if "\n" in text else ". ") + outcome
            if isinstance(error, Exception) and not is_ours:
                raise Error(text) from error
            if not isinstance(error, SystemExit):
                error.args = (text,)
            raise

    def close(self) -> None:
        """Frees the store's memory in every process. Call it in the process that made the store.

        Raises:
            troupe.Error: This is a copy of the store that was passed to another process.
        """
        if self._directory is None:
            raise Error("close: a weight store is closed where it was made, not through a copy")
        self._directory.close()

    def __enter__(self) -> "WeightStore":
        """Begins a `with` block whose end calls `close`.

        Returns:
            This store.
        """
        return self

    def __exit__(self, *_exception: object) -> None:
        self.close()


def _text_of(address: Address) -> str:
    return _PREFIX + base64.b64encode(json.dumps(address).encode()).decode()


def weight_store(trainers: Iterable["ActorHandle[Any]"]) -> WeightStore:
    """Makes a store in which some actors publish a model's tensors, for any others to pull.

    It calls no actor, so the trainers may be busy. The store lasts until it is closed, or this
    process ends.

    Args:
        trainers: The actors that publish. A version is complete once each of them has.

    Returns:
        The store, to pass to the actors' methods.

    Raises:
        ValueError: There are no trainers, or an actor is listed twice.
    """
    actors = checked_actors("weight_store", trainers, "trainers", must_differ=True)
    if not actors:
        raise ValueError("weight_store: there are no trainers, but there must be at least one")
    ids = [actor._actor_id.hex() for actor in actors]
    directory = Directory(
        own_host(),
        len(ids),
        lambda trainer: not ray.is_initialized() or has_died(ids[trainer]),
    )
    store = WeightStore(_text_of(directory.address))
    store._trainers = {identity: index for index, identity in enumerate(ids)}
    store._directory = directory
    return store
