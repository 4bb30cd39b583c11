"""torch.distributed on Troupe. tests/system/test_torch.py runs these on every rank."""

import datetime
import time

import pytest
import torch
import torch.distributed as dist
from torch.nn.parallel import DistributedDataParallel

import troupe
import troupe.torch

Op = dist.ReduceOp


@pytest.fixture(scope="module", autouse=True)
def group():
    dist.init_process_group("troupe", timeout=datetime.timedelta(seconds=30))
    yield
    dist.destroy_process_group()


@pytest.fixture
def rank():
    return dist.get_rank()


@pytest.fixture
def size():
    return dist.get_world_size()


def block(rank):
    return torch.arange(6.0).reshape(2, 3) + 10 * rank + 1


def blocks(size):
    return torch.stack([block(rank) for rank in range(size)])


def test_ranks_are_the_launchers(rank, size):
    assert (rank, size) == (troupe.world().rank, troupe.world().size)


@pytest.mark.parametrize(
    ("op", "combine"),
    [
        (Op.SUM, torch.sum),
        (Op.AVG, torch.mean),
        (Op.PRODUCT, torch.prod),
        (Op.MIN, torch.amin),
        (Op.MAX, torch.amax),
    ],
)
def test_reductions(rank, size, op, combine):
    due = combine(blocks(size), 0)
    dist.all_reduce(x := torch.nn.Parameter(block(rank)), op)
    assert x.equal(due)
    dist.reduce(x := block(rank), size - 1, op)
    assert x.equal(due if rank == size - 1 else block(rank))
    dist.reduce_scatter(x, [block(rank)] * size, op)
    assert x.equal(due)
    dist.reduce_scatter_single(x.zero_(), block(rank).repeat(size, 1), op)
    assert x.equal(due)


def test_bits(rank, size):
    for op, due in [(Op.BOR, 2**size - 1), (Op.BXOR, 2**size - 1), (Op.BAND, 0)]:
        dist.all_reduce(x := torch.tensor(1 << rank), op)
        assert x == due


def test_movements(rank, size):
    dist.broadcast(x := block(rank).T, 1)
    assert x.equal(block(1).T)
    dist.all_gather(parts := [torch.zeros(2, 3) for _ in range(size)], block(rank))
    assert torch.stack(parts).equal(blocks(size))
    whole = torch.zeros(2 * size, 3)
    whole[2 * rank : 2 * rank + 2] = block(rank)
    dist.all_gather_single(whole, whole[2 * rank : 2 * rank + 2])
    assert whole.equal(blocks(size).flatten(0, 1))
    dist.gather_single(2 * block(rank), whole if rank == 1 else None, 1)
    assert whole.equal((2 if rank == 1 else 1) * blocks(size).flatten(0, 1))
    dist.gather(-block(rank), parts if rank == 1 else None, 1)
    dist.scatter(x := torch.zeros(2, 3), parts if rank == 1 else None, 1)
    assert x.equal(-block(rank))
    dist.all_gather_object(names := [None] * size, "x" * rank)
    assert names == ["x" * other for other in range(size)]


def test_all_to_all(rank, size):
    x = (torch.arange(size) + 10 * rank).repeat_interleave(50_000)
    dist.all_to_all_single(x, x)
    assert x.equal((10 * torch.arange(size) + rank).repeat_interleave(50_000))
    lengths = list(range(size))
    out = torch.zeros(sum(lengths), dtype=torch.int64)
    dist.all_to_all_single(out, torch.full([rank * size], rank), lengths, [rank] * size)
    assert out.tolist() == [other for other in lengths for _ in range(other)]
    dist.all_to_all(parts := [torch.zeros(3, 2).T for _ in range(size)], [block(rank)] * size)
    assert torch.stack(parts).equal(blocks(size))


def test_messages(rank, size):
    left, right = (rank - 1) % size, (rank + 1) % size
    x = torch.zeros(6)
    calls = [dist.P2POp(dist.irecv, x, left), dist.P2POp(dist.isend, block(rank), right)]
    for work in dist.batch_isend_irecv(calls):
        work.wait()
    assert x.equal(block(left).flatten())
    sending = dist.isend(-block(rank), right, tag=7)
    assert dist.recv(x, tag=7) == left
    sending.wait()
    assert x.equal(-block(left).flatten())


def test_work_ends_without_a_wait(rank, size):
    work = dist.all_reduce(x := block(rank), Op.AVG, async_op=True)
    doubled = work.get_future().then(lambda future: 2 * future.value()[0])
    dist.all_gather(parts := list(torch.zeros(size, 2, 3)), block(rank), async_op=True)
    deadline = time.monotonic() + 20
    while not (doubled.done() and parts[-1].equal(block(size - 1))):
        assert time.monotonic() < deadline
        time.sleep(0.001)
    assert work.is_completed()
    assert doubled.value().equal(2 * x)
    assert x.equal(blocks(size).mean(0))


def test_subgroups(rank, size):
    pair = dist.new_group([0, size - 1])
    if rank in (0, size - 1):
        dist.all_reduce(x := block(rank), group=pair)
        assert x.equal(block(0) + block(size - 1))
        dist.destroy_process_group(pair)
    dist.barrier()


def test_what_has_returned_outlasts_the_group_of_its_rank(rank, size, monkeypatch):
    def make_calls():
        dist.broadcast(x := block(rank), 0, group)
        assert x.equal(block(0))
        dist.scatter(x, list(blocks(size)) if rank == 0 else None, 0, group)
        assert x.equal(block(rank))
        dist.reduce(x, 1, group=group)
        assert rank != 1 or x.equal(blocks(size).sum(0))
        parts = list(torch.zeros(size, 2, 3)) if rank == 1 else None
        dist.gather(block(rank), parts, 1, group)
        assert rank != 1 or torch.stack(parts).equal(blocks(size))

    monkeypatch.setattr("troupe._leaving.TIME_TO_LEAVE", 0.01)
    group = dist.new_group()
    if rank == 0:
        dist.send(block(0), 1, group)
        dist.isend(torch.ones(1000), 1, group, tag=3).wait()
        make_calls()
        dist.destroy_process_group(group)
    dist.barrier()
    if rank != 0:
        time.sleep(0.3)  # For the news to arrive.
        make_calls()
        if rank == 1:
            assert dist.recv(x := torch.zeros(1000), group=group, tag=3) == 0
            assert x.sum() == 1000
            dist.recv(x := torch.zeros(2, 3), 0, group)
            assert x.equal(block(0))
    dist.barrier()
    if rank != 0:
        with pytest.raises(troupe.Error, match="rank 0 has closed the world"):
            dist.barrier(group)
        dist.destroy_process_group(group)


def test_bad_calls_are_named(rank, size):
    with pytest.raises(TypeError, match=r"all_reduce: AVG does not apply to torch\.int64"):
        dist.all_reduce(torch.tensor(1), Op.AVG)
    with pytest.raises(NotImplementedError, match="all_reduce: op is PREMUL_SUM"):
        dist.all_reduce(block(rank), dist._make_nccl_premul_sum(2.0))
    with pytest.raises(ValueError, match=f"all_gather: .* must have {size} tensors"):
        dist.all_gather([torch.zeros(5)] * size, block(rank))
    with pytest.raises(RuntimeError, match=r"(?i)troupe.*allgather_?coalesced"):
        dist.group.WORLD.allgather_coalesced([[block(0)]] * size, [block(0)])


def test_unequal_shapes_raise(rank):
    with pytest.raises(troupe.MismatchError, match=r"\(2,\)"):
        dist.all_reduce(torch.ones(2 + rank), group=dist.new_group())


def test_a_missing_rank_times_out_in_backward(rank):
    group = dist.new_group()
    model = DistributedDataParallel(torch.nn.Linear(2, 2), process_group=group)
    group.set_timeout(datetime.timedelta(seconds=0.3))
    if rank == 0:
        with pytest.raises(RuntimeError, match="timed out"):
            model(torch.ones(2)).sum().backward()
    dist.barrier()


def freed(x):
    x.untyped_storage().resize_(0)
    return x


@pytest.mark.parametrize(
    ("call", "bad", "text"),
    [
        (lambda x, **group: dist.all_reduce(x, Op.AVG, **group), torch.ones(2).int(), "AVG"),
        (dist.all_reduce, torch.ones(2).to_sparse(), "sparse"),
        (dist.all_reduce, [1.0, 2.0], "torch.Tensor"),
        (
            lambda x, **group: dist.all_gather_object([0, 0, 0], x, **group),
            (i for i in ()),
            "pickle",
        ),
        (
            lambda x, **group: dist.all_to_all_single(torch.ones(6), x, **group),
            freed(torch.ones(12)[::2]),
            "resized",
        ),
    ],
    ids=["backend", "communicator", "PyTorch", "pickling", "messages"],
)
def test_a_refusal_is_told_unless_all_refuse(rank, size, call, bad, text):
    group = dist.new_group()
    with pytest.raises(TypeError, match=text):
        call(bad, group=group)
    dist.all_reduce(x := torch.ones(1), group=group)
    assert x == size
    dist.barrier()
    if rank == 1:
        with pytest.raises(TypeError, match=text):
            call(bad, group=group)
    with pytest.raises(troupe.MismatchError, match=f"rank 1 took no part.*TypeError.*{text}"):
        call(torch.ones(6), group=group)


def test_distributed_and_pending_tensors(rank, size):
    from torch.distributed import _functional_collectives as functional
    from torch.distributed.device_mesh import init_device_mesh
    from torch.distributed.tensor import DTensor, Shard

    sharded = DTensor.from_local(block(rank), init_device_mesh("cpu", (size,)), [Shard(0)])
    with pytest.raises(TypeError, match=r"DTensor.*to_local"):
        troupe.world().allreduce(sharded)
    pending = functional.all_reduce(block(rank), "sum", dist.group.WORLD)
    assert troupe.world().allreduce(pending).equal(size * blocks(size).sum(0))
    for call in (
        lambda x: dist.isend(x, 1 - min(rank, 1)),
        lambda x: dist.irecv(x, 1 - min(rank, 1)),
        lambda x: dist.all_gather([x] * size, block(rank)),
    ):
        with pytest.raises(TypeError, match="resized"):
            call(freed(torch.ones(3, 2).T))


def test_unused_parameters_and_buffers(rank, size):
    class Branches(torch.nn.Module):
        def __init__(self):
            super().__init__()
            self.scales = torch.nn.ParameterList(torch.ones(1) for _ in range(size))
            self.register_buffer("origin", torch.tensor(rank))

        def forward(self, x):
            return self.scales[rank] * x

    model = DistributedDataParallel(Branches(), find_unused_parameters=True)
    model(float(size * rank)).backward()
    assert [scale.grad.item() for scale in model.module.scales] == pytest.approx(range(size))
    assert model.module.origin == 0


def test_a_group_of_any_backend_has_a_communicator(rank, size):
    everyone = troupe.torch.world()
    assert everyone is troupe.torch.world(dist.group.WORLD)
    assert everyone.allgather(torch.tensor(rank)).tolist() == list(range(size))
    last_two = dist.new_group([size - 2, size - 1], backend="gloo")
    if rank < size - 2:
        with pytest.raises(ValueError, match="this rank is not in the group"):
            troupe.torch.world(last_two)
        return
    pair = troupe.torch.world(last_two)
    assert (pair.rank, int(pair.allreduce(rank))) == (dist.get_rank(last_two), 2 * size - 3)
    dist.destroy_process_group(last_two)
    with pytest.raises(ValueError, match="has been destroyed"):
        troupe.torch.world(last_two)
    with pytest.raises(troupe.Error, match="closed the world"):
        pair.barrier()


def test_a_rank_that_does_not_ask_for_the_communicator_is_named(rank):
    group = dist.new_group([0, 1], backend="gloo")
    if rank == 0:
        with pytest.raises(troupe.TimeoutError, match=r"troupe\.torch\.world: rank 1 did not join"):
            troupe.torch.world(group, timeout=0.05)
    dist.barrier()


@pytest.mark.parametrize("kind", ["TCP", "file", "Python"])
def test_a_world_forms_through_a_store(rank, size, tmp_path, kind):
    class InPython(dist.Store):
        def set(self, key, value):
            served.set(key, value)

        def get(self, key):
            return served.get(key)

    served = dist.PrefixStore(kind, dist.group.WORLD.get_group_store())
    dist.broadcast_object_list(paths := [tmp_path / "store"])
    store = {"TCP": served, "file": dist.FileStore(str(paths[0])), "Python": InPython()}[kind]
    for _ in range(2):
        assert troupe.join("stored", rank, size, store).allreduce(1) == size
        assert (paths[0].stat().st_mode & 0o077 == 0) or kind != "file"
        troupe.leave("stored")
    dist.barrier()


def test_the_group_can_be_made_again(rank, size):
    dist.destroy_process_group()
    dist.init_process_group("troupe")
    dist.all_reduce(x := block(rank))
    assert x.equal(blocks(size).sum(0))
