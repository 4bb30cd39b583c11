"""torch.distributed on Troupe. tests/system/test_torch.py runs these on every rank."""

import datetime
import re
import time

import pytest
import torch
import torch.distributed as dist
from torch.nn.parallel import DistributedDataParallel
from torch_names import all_gather_single, reduce_scatter_single

import troupe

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
    reduce_scatter_single(x.zero_(), block(rank).repeat(size, 1), op)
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
    all_gather_single(whole, whole[2 * rank : 2 * rank + 2])
    assert whole.equal(blocks(size).flatten(0, 1))
    if hasattr(dist, "gather_single"):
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
        with pytest.raises(troupe.Error, match="rank 0 has destroyed the process group"):
            dist.barrier(group)
        dist.destroy_process_group(group)


def test_bad_calls_are_named(rank, size):
    with pytest.raises(TypeError, match=r"all_reduce: AVG does not apply to torch\.int64"):
        dist.all_reduce(torch.tensor(1), Op.AVG)
    with pytest.raises(ValueError, match=r"all_gather: tensor 0 .* 5 elements .* must have 6"):
        dist.all_gather([torch.zeros(5)] * size, block(rank))
    with pytest.raises(TypeError, match=r"all_reduce.*ReduceOp\.BAND does not apply to float32"):
        dist.all_reduce(block(rank), Op.BAND)
    with pytest.raises(ValueError, match=r"all_to_all_single: the split sizes are \[1\]"):
        dist.all_to_all_single(torch.ones(size), torch.ones(size), [1], [1])


@pytest.mark.parametrize(
    ("call", "text"),
    [
        (
            lambda rank, **group: dist.all_reduce(torch.ones(2 + rank), **group),
            r"^all_reduce on process group \d+ \(global ranks 0, 1.*float32 tensor of 2 elements",
        ),
        (
            lambda rank, **group: dist.all_reduce(
                torch.ones(2), [Op.MAX, Op.SUM][rank > 0], **group
            ),
            r"ReduceOp\.MAX",
        ),
        (
            lambda rank, **group: (
                dist.all_reduce(torch.ones(2), **group) if rank else dist.barrier(**group)
            ),
            "called all_reduce",
        ),
        (
            lambda rank, **group: dist.all_reduce(torch.ones(2 + rank).to_sparse(), **group),
            r"^all_reduce: the sparse tensor has shape",
        ),
    ],
    ids=["size", "op", "call", "sparse"],
)
def test_a_mismatch_is_told_in_pytorchs_words(rank, call, text):
    with pytest.raises(troupe.MismatchError, match=text) as caught:
        call(rank, group=dist.new_group(list(range(dist.get_world_size()))))
    assert not re.search("communicator|world|array|allreduce|ibarrier", str(caught.value))


def test_premultiplied_sums(rank, size):
    for factor in (rank + 0.5, torch.tensor([rank + 0.5])):
        op = dist._make_nccl_premul_sum(factor)
        due = sum((other + 0.5) * block(other) for other in range(size))
        dist.all_reduce(x := block(rank), op)
        assert x.equal(due)
        reduce_scatter_single(x.zero_(), whole := block(rank).repeat(size, 1), op)
        assert x.equal(due)
        assert whole.equal(block(rank).repeat(size, 1))


def test_a_message_that_is_too_long_is_not_lost(rank):
    if rank == 0:
        dist.send(block(0), 1)
    elif rank == 1:
        with pytest.raises(troupe.MismatchError, match="recv: rank 0 sent 6 elements") as caught:
            dist.recv(torch.zeros(5), 0)
        assert caught.value.received.equal(block(0).flatten())


def with_timeout(seconds):
    group = dist.new_group()
    group.set_timeout(datetime.timedelta(seconds=seconds))
    return group


def test_a_timeout_counts_from_the_wait(rank, size):
    """Ranks send only when the time-out would have passed, and nobody waits until they have."""
    group, x, parts = with_timeout(0.1), torch.zeros(2, 3), list(torch.zeros(size, 2, 3))
    works = []
    if rank == 0:
        works = [dist.irecv(x, 1, group), dist.all_gather(parts, block(0), group, async_op=True)]
        time.sleep(0.2)
    dist.barrier()
    if rank != 0:
        works = [dist.all_gather(parts, block(rank), group, async_op=True)]
        works += [dist.isend(block(1), 0, group)] if rank == 1 else []
    for work in works:
        work.wait(datetime.timedelta(seconds=30))
    assert torch.stack(parts).equal(blocks(size))
    assert rank != 0 or x.equal(block(1))


def test_a_receive_that_has_timed_out_takes_no_message(rank):
    group, x = with_timeout(0.02), torch.zeros(2, 3)
    if rank == 0:
        with pytest.raises(troupe.TimeoutError, match="recv: it timed out") as _keeps_the_work:
            dist.recv(torch.zeros(6), 1, group)
    dist.barrier()
    if rank < 2:
        work = dist.isend(block(1), 0, group) if rank else dist.irecv(x, 1, group)
        work.wait(datetime.timedelta(seconds=30))
        assert rank == 1 or x.equal(block(1))
    dist.barrier()


def test_polling_times_out(rank):
    group = with_timeout(0.05)
    if rank == 0:
        work = dist.barrier(group, async_op=True)
        while not work.is_completed():
            time.sleep(0.01)
        with pytest.raises(
            troupe.TimeoutError, match=r"^barrier on process group.* process group has"
        ):
            work.wait()
    dist.barrier()


def test_a_monitored_barrier_names_the_late_rank_to_all(rank, size):
    group = dist.new_group()
    dist.monitored_barrier(group, datetime.timedelta(seconds=30))
    if rank == 1:
        dist.barrier()
    with pytest.raises(troupe.TimeoutError, match=r"Ranks? 1(, 2)? failed to pass"):
        dist.monitored_barrier(group, datetime.timedelta(seconds=0.05), wait_all_ranks=True)
    if rank != 1:
        dist.barrier()
    dist.monitored_barrier(group, datetime.timedelta(seconds=30))


def test_splitting(rank, size):
    if torch.__version__ < "2.15":  # It is for GPUs only.
        return
    worlds = len(troupe._leaving._memberships)
    part = dist.split_group(split_ranks=[[0], list(range(1, size))])
    assert len(troupe._leaving._memberships) == worlds + 1
    dist.all_reduce(x := torch.tensor(rank + 1), group=part)
    assert x == (sum(range(2, size + 1)) if rank else 1)
    dist.destroy_process_group(part)
    last = dist.split_group(split_ranks=[[size - 1]])
    assert isinstance(last, dist.ProcessGroup) == (rank == size - 1)


def test_work_lasts_while_pytorch_holds_it(rank, size):
    from torch.distributed import _functional_collectives as functional

    totals = functional.all_reduce_coalesced([block(rank), -block(rank)], "avg", dist.group.WORLD)
    for sign, total in zip((1, -1), totals, strict=True):
        dist.barrier()
        assert (sign * total).equal(blocks(size).mean(0))
    dist.group.WORLD.allreduce(x := block(rank)).wait()
    assert x.equal(blocks(size).sum(0))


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
        (dist.all_reduce, freed(torch.ones(2)), "resized"),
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
    assert troupe.world().allreduce(sharded).equal(blocks(size).sum(0))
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


def test_shrinking_needs_nothing_of_the_excluded_rank(rank, size):
    """PyTorch then names new groups differently on the excluded rank, until all are destroyed."""
    if not hasattr(dist, "shrink_group"):
        return
    group = with_timeout(0.05)
    if rank != 0:
        with pytest.raises(troupe.TimeoutError):
            dist.barrier(group)
        group.set_timeout(datetime.timedelta(seconds=30))
        survivors = dist.shrink_group([0], group)
        assert (dist.get_rank(survivors), survivors.size()) == (rank - 1, size - 1)
        dist.all_reduce(x := torch.tensor(rank), group=survivors)
        assert x == sum(range(size))
        model = DistributedDataParallel(torch.nn.Linear(1, 1), process_group=survivors)
        model(torch.tensor([2.0 * rank])).backward()
        assert model.module.weight.grad.item() == size
        dist.destroy_process_group(survivors)
    dist.barrier()


def test_the_group_can_be_made_again(rank, size):
    dist.destroy_process_group()
    dist.init_process_group("troupe")
    dist.all_reduce(x := block(rank))
    assert x.equal(blocks(size).sum(0))
