"""Each call runs on gloo and on Troupe, and must leave the same tensors."""

import datetime
import warnings

import pytest
import torch
import torch.distributed as dist
from torch.nn.parallel import DistributedDataParallel
from torch_names import all_gather_single, reduce_scatter_single

import troupe  # noqa: F401

Op = dist.ReduceOp
DTYPES = [torch.float32, torch.float64, torch.float16, torch.bfloat16, torch.int8, torch.int64]
CASES = []


def case(since="2.6"):
    """`since` is the version of PyTorch whose gloo first takes the call."""
    return lambda function: CASES.append(function) if torch.__version__ >= since else None


@pytest.fixture(scope="module")
def groups():
    dist.init_process_group("troupe", timeout=datetime.timedelta(seconds=30))
    yield dist.new_group(backend="gloo", timeout=datetime.timedelta(seconds=30)), dist.group.WORLD
    dist.destroy_process_group()


def own(group, *shape):
    """Small whole numbers, so that no order of operands rounds differently."""
    random = torch.Generator().manual_seed(group.rank())
    return torch.randint(1, 5, shape, generator=random).float()


def shaped(group):
    return own(group, *[(2, 3), (6,), (3, 1, 2)][group.rank() % 3])


@case()
def reductions_of_each_dtype(group):
    for dtype in DTYPES:
        bitwise = [] if dtype.is_floating_point else [Op.BAND, Op.BOR, Op.BXOR]
        for op in (Op.SUM, Op.PRODUCT, Op.MIN, Op.MAX, *bitwise):
            dist.all_reduce(x := own(group, 5).to(dtype), op, group)
            yield x
    dist.all_reduce(x := own(group, 8) > 2, Op.MIN, group)
    yield x
    dist.all_reduce(x := own(group, 3) * (1 + 2j), group=group)
    yield x


@case()
def expanded_outputs(group):
    # Gloo's sum takes the view for a dense tensor, so the storage must be as large as one.
    dist.all_reduce(x := own(group, 3)[:1].expand(3), group=group)
    yield x
    dist.broadcast(x := own(group, 3)[:1].expand(3), 1, group)
    yield x


@case()
def equal_sizes_of_different_shapes(group):
    size = group.size()
    dist.all_reduce(x := shaped(group), group=group)
    yield x
    dist.broadcast(x := shaped(group), 1, group)
    yield x
    dist.broadcast(x := torch.tensor([0]) if group.rank() else torch.tensor(5), 0, group)
    yield x
    dist.reduce(x := shaped(group), 1, group=group)
    yield x if group.rank() == 1 else None
    dist.all_gather(parts := [shaped(group) for _ in range(size)], -shaped(group), group)
    yield parts
    dist.gather(2 * shaped(group), parts if group.rank() == 0 else None, 0, group)
    dist.scatter(x := shaped(group), parts if group.rank() == 0 else None, 0, group)
    yield parts, x
    all_gather_single(x := torch.cat([shaped(group)] * size), 3 * shaped(group), group)
    yield x
    reduce_scatter_single(y := shaped(group), x, group=group)
    yield y


@case()
def empty_and_transposed_tensors(group):
    for x in (own(group, 0, 3), own(group, 2, 3).T):
        dist.all_reduce(x, group=group)
        yield x.clone()
        dist.broadcast(x.add_(group.rank()), 1, group)
        yield x


@case()
def all_to_all_by_elements_and_by_rows(group):
    size, rank = group.size(), group.rank()
    dist.all_to_all_single(x := torch.zeros(size, 2), own(group, 2 * size), group=group)
    yield x
    x, rows = torch.zeros(sum(range(size)) * 2), [2 * other for other in range(size)]
    dist.all_to_all_single(x, own(group, rank * size, 2), rows, [rank] * size, group)
    yield x


@case(since="2.14")
def uneven_reduce_scatter(group):
    parts = [own(group, rank + 1) for rank in range(group.size())]
    dist.reduce_scatter(x := torch.zeros(group.rank() + 1), parts, group=group)
    yield x


@case()
def coalesced_calls(group):
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", FutureWarning)
        dist.all_reduce_coalesced(inputs := [own(group, 2), own(group, 3, 1)], group=group)
        yield inputs
        lists = [[torch.zeros(2), torch.zeros(3, 1)] for _ in range(group.size())]
        dist.all_gather_coalesced(lists, [own(group, 2), own(group, 3, 1)], group)
        yield lists


@case()
def several_tensors_a_rank(group):
    group.allreduce(pair := [own(group, 3), -3 * own(group, 3)]).wait()
    yield pair
    options = dist.BroadcastOptions()
    options.rootRank = options.rootTensor = 1
    group.broadcast(pair := [own(group, 3), -own(group, 3)], options).wait()
    yield pair
    lists = [list(torch.zeros(2 * group.size(), 3)) for _ in range(2)]
    group.allgather(lists, [own(group, 3), -own(group, 3)]).wait()
    yield lists


@case()
def longer_receive_buffers(group):
    for sent in (own(group, 0), own(group, 3), own(group, 50_000), own(group, 2).long()):
        if group.rank() == 0:
            dist.send(sent, 1, group)
        elif group.rank() == 1:
            source = dist.recv(x := torch.full([60_000], 7.0), group=group)
            yield source, x.view(torch.int32)


@case()
def a_barrier_ends_earlier_calls(group):
    dist.all_gather(parts := list(torch.zeros(group.size(), 9)), own(group, 9), group, True)
    dist.all_reduce(x := own(group, 100_000), group=group, async_op=True)
    dist.barrier(group)
    yield [each.clone() for each in (x, *parts)]


@case()
def sparse_tensors(group):
    rows = own(group, 6, 2) * (own(group, 6, 1) > 2)
    for x in (rows.to_sparse(), rows.to_sparse(1), (rows * group.rank()).to_sparse()):
        dist.all_reduce(x, group=group)
        yield x, x.is_coalesced(), x._values().is_inference()


@case()
def sparse_gradients(group):
    torch.manual_seed(0)
    layers = torch.nn.Sequential(torch.nn.Embedding(6, 3, sparse=True), torch.nn.Linear(3, 1))
    model = DistributedDataParallel(layers, process_group=group)
    optimizer = torch.optim.SGD(model.parameters(), lr=0.1)
    for _ in range(3):
        optimizer.zero_grad()
        model(own(group, 4).long()).sum().backward()
        optimizer.step()
    yield model.state_dict()


@pytest.mark.parametrize("calls", CASES)
def test_the_result_is_gloos(groups, calls):
    on_gloo, on_troupe = (list(calls(group)) for group in groups)
    torch.testing.assert_close(on_troupe, on_gloo)


def test_compiled_functions(groups):
    size = dist.get_world_size()
    frames = []

    def note_frame(graph, _inputs):
        frames.append(graph)
        return graph

    def with_a_break(x, group):
        y = x * 2
        dist.all_reduce(y, group=group, async_op=True).wait()
        return y + 1

    def in_one_graph(x, group):
        dist.all_reduce(y := x * 2, group=group)
        return y + 1

    counts = []
    for group in groups:
        torch.compiler.reset()
        for function, is_whole in ((with_a_break, False), (in_one_graph, True)):
            compiled = torch.compile(function, backend=note_frame, fullgraph=is_whole)
            assert compiled(torch.ones(3), group).tolist() == [2 * size + 1] * 3
        counts.append(len(frames))
        frames.clear()
    assert counts[0] == counts[1]
    compiled = torch.compile(in_one_graph, backend="aot_eager", fullgraph=True)
    assert compiled(torch.ones(3), None).tolist() == [2 * size + 1] * 3
