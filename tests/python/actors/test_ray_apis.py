"""Troupe behind Ray's own APIs. One file, as every actor takes seconds to import PyTorch."""

import os
import runpy
import subprocess
import sys
import time
import weakref
from pathlib import Path

import numpy as np
import pytest
import ray
import torch
from ray.dag import DAGContext, InputNode, MultiOutputNode
from ray.experimental import collective as experimental
from ray.experimental import internal_kv
from ray.experimental.util.types import ReduceOp as GraphOp
from ray.util import collective
from ray.util.collective import types
from ray.util.collective.types import ReduceOp

import troupe
import troupe.ray


@pytest.fixture(scope="module")
def actors():
    """Made before the name is registered. The first and the last are on one node."""

    @ray.remote(num_cpus=0, enable_tensor_transport=True)
    class Member:
        def call(self, function, *arguments):
            return function(*arguments)

        def pick(self, inputs, rank):
            if isinstance(inputs[rank], str):
                raise KeyError(inputs[rank])
            return torch.tensor(inputs[rank])

        def double(self, x):
            return 2 * x

    nodes = sorted(f"node:{node['NodeManagerAddress']}" for node in ray.nodes())
    made = [Member.options(resources={nodes[index]: 0.001}).remote() for index in (0, -1, 0)]
    troupe.ray.register(made)
    return made


def by_rank(actors, function):
    calls = [actor.call.remote(function, rank) for rank, actor in enumerate(actors)]
    return ray.get(calls, timeout=60)


def left_in_store():
    return internal_kv._internal_kv_list("", namespace=b"troupe")


class TestGroups:
    @pytest.fixture
    def form(self, actors):
        """Forms a group, and destroys it after the test. `form([])` does only the second."""
        names = []

        def form(members, name="default"):
            size = len(members)
            names.append(name)
            by_rank(
                members, lambda rank: collective.init_collective_group(size, rank, "troupe", name)
            )

        yield form
        by_rank(actors, lambda _: [collective.destroy_collective_group(name) for name in names])
        assert left_in_store() == []

    def test_every_call_on_a_mix_of_frameworks(self, actors, form):
        def check(rank):
            def array(*values, turn=0):
                x = np.array(values, np.float32)
                return torch.from_numpy(x) if (rank + turn) % 2 else x

            expected = {"SUM": 9, "PRODUCT": 24, "MIN": 2, "MAX": 4}
            for name, total in expected.items():
                collective.allreduce(x := array(rank + 2), op=ReduceOp[name])
                assert x.tolist() == [total]
                collective.reduce(x := array(rank + 2), 1, op=ReduceOp[name])
                assert x.tolist() == [total if rank == 1 else rank + 2]
            collective.broadcast(x := array(rank, 7), 2)
            assert x.tolist() == [2, 7]
            parts = [array(0, 0, turn=turn) for turn in range(3)]
            collective.allgather(parts, array(rank, -rank))
            assert [part.tolist() for part in parts] == [[0, 0], [1, -1], [2, -2]]
            collective.reducescatter(x, parts)
            assert x.tolist() == [3 * rank, -3 * rank]
            assert parts[2].tolist() == [2, -2]
            collective.allreduce(x := torch.ones(2, 300_000, requires_grad=True).T)
            assert (x == 3).all()
            collective.barrier()
            with pytest.raises(troupe.Error, match="no world"):
                troupe.world()

        form(actors)
        by_rank(actors, check)

    def test_several_tensors_for_each_actor(self, actors, form):
        """Ray's `_multigpu` functions insist on CuPy, so this makes the calls that they make."""

        def check(rank):
            def options(kind, **values):
                made = kind()
                vars(made).update(values)
                return made

            def own():
                return [np.full(2, 2.0 * rank), torch.full((2,), 2.0 * rank + 1).double()]

            def firsts(tensors):
                return [x[0].item() for x in tensors]

            group = collective.get_group_handle()
            group.allreduce(x := own(), options(types.AllReduceOptions, reduceOp=ReduceOp.SUM))
            assert firsts(x) == [6, 6]
            group.reduce(x := own(), options(types.ReduceOptions, root_rank=1, root_tensor=1))
            assert firsts(x) == [[0, 1], [2, 6]][rank]
            group.broadcast(x := own(), options(types.BroadcastOptions, root_rank=1, root_tensor=1))
            assert firsts(x) == [3, 3]
            group.allgather(lists := [own() + own(), own() + own()], own())
            assert [firsts(each) for each in lists] == [[0, 1, 2, 3]] * 2
            group.reducescatter(x, lists, types.ReduceScatterOptions())
            assert firsts(x) == [8 * rank, 8 * rank + 4]
            x = np.full((2, 2), rank)
            if rank == 1:
                group.send([x], options(types.SendOptions, dst_rank=0, n_elements=3))
            else:
                group.recv([x], options(types.RecvOptions, src_rank=1, n_elements=3))
                assert x.tolist() == [[1, 1], [1, 0]]

        form(actors[:2])
        by_rank(actors[:2], check)

    def test_groups_overlap_and_a_name_is_reused(self, actors, form):
        def total(name):
            def add(rank):
                collective.allreduce(x := np.array([os.getpid()]), name)
                return x.item()

            return add

        processes = by_rank(actors, lambda _: os.getpid())
        form(actors, "all")
        for pair in ([0, 1], [2, 0], [1, 2]):
            members = [actors[index] for index in pair]
            form(members, "a/pair")
            assert by_rank(members, total("a/pair")) == [sum(processes[i] for i in pair)] * 2
            assert by_rank(actors, total("all")) == [sum(processes)] * 3
            for member in members:
                by_rank([member], lambda _: collective.destroy_collective_group("a/pair"))

    def test_a_first_send_waits_for_no_third_member(self, actors, form):
        def exchange(rank):
            x = np.full(3, rank + 5)
            collective.recv(x, 1) if rank == 0 else collective.send(x, 0)
            return x.tolist()

        form([])
        collective.create_collective_group(actors, 3, [0, 1, 2], "troupe")
        assert by_rank(actors[:2], exchange) == [[6] * 3] * 2
        assert by_rank(actors[2:], lambda _: collective.get_rank()) == [-1]
        assert by_rank(actors, lambda _: collective.barrier() or collective.get_rank()) == [0, 1, 2]

    def test_all_pairs_share_one_world(self, actors, form, count_worlds):
        def exchange(rank):
            for source, destination in [(0, 1), (1, 2), (2, 0)]:
                if rank == source:
                    collective.send(np.full(1, rank), destination)
                elif rank == destination:
                    collective.recv(x := np.full(1, -1), source)
            return x.item()

        form(actors)
        count_worlds(actors)
        assert by_rank(actors, exchange) == [2, 0, 1]
        assert count_worlds(actors) == [1] * 3

    def test_a_group_of_rays_experimental_call(self, actors):
        group = experimental.create_collective_group(actors, "troupe", name="made at once")
        assert by_rank(actors, lambda _: collective.barrier("made at once")) == [None] * 3
        experimental.destroy_collective_group(group)
        assert left_in_store() == []

    def test_an_argument_in_the_object_store_is_written_as_by_gloo(self, actors, form):
        def add(x):
            with pytest.warns(UserWarning, match="object store"):
                collective.allreduce(x)
            return x[-1]

        form(actors)
        assert ray.get([actor.call.remote(add, np.ones(50_000)) for actor in actors]) == [3] * 3

    def test_mistakes(self, actors, form):
        def check(rank):
            with pytest.raises(TypeError, match="read-only"):
                collective.allreduce(np.frombuffer(bytes(8)))
            with pytest.raises(TypeError, match="op is 'sum'"):
                collective.allreduce(np.ones(1), op="sum")
            with pytest.raises(troupe.MismatchError, match=r"tensor 1 .*\(3,\).*\(2,\)"):
                collective.allgather([np.ones(2), np.ones(3)], np.ones(2))
            if rank == 0:
                collective.send(np.ones(4), 1)
            else:
                with pytest.raises(troupe.MismatchError, match=r"rank 0 .*\(4,\).*\(5,\)"):
                    collective.recv(np.ones(5), 0)
            with pytest.raises(troupe.MismatchError, match=r"float32.*int32|int32.*float32"):
                collective.allreduce(np.ones(2, ["float32", "int32"][rank]))

        form(actors[:2])
        by_rank(actors[:2], check)

    @pytest.mark.parametrize("is_first_call", [True, False])
    @pytest.mark.parametrize("mistake", ["Unrecognized tensor type", "op is 'sum'", "resized"])
    def test_a_refusal_is_told_unless_all_refuse(self, actors, form, mistake, is_first_call):
        def refuse():
            (freed := torch.ones(2)).untyped_storage().resize_(0)
            with pytest.raises((TypeError, RuntimeError), match=mistake):  # noqa: PT012
                if mistake == "resized":
                    collective.reducescatter(torch.ones(2), [freed, freed])
                collective.allreduce(*([np.ones(1), "default", "sum"] if "op" in mistake else [1]))

        def check(rank):
            refuse()
            if not is_first_call:
                collective.barrier()
            if rank == 1:
                refuse()
            with pytest.raises(troupe.MismatchError, match=f"rank 1 took no part.*{mistake}"):
                collective.allreduce(np.ones(1))

        form(actors[:2])
        by_rank(actors[:2], check)

    @pytest.mark.parametrize("way", ["formed", "initialised", "declared"])
    def test_a_method_that_raises_before_its_collective(self, actors, form, way):
        def step(value):
            collective.allreduce(np.array([1 / value]))

        if way == "declared":
            form([])
            collective.create_collective_group(actors[:2], 2, [0, 1], "troupe")
        else:
            form(actors[:2])
        if way == "formed":
            ray.get([actor.call.remote(step, 1) for actor in actors[:2]], timeout=60)
        calls = [actors[0].call.remote(step, 1), actors[1].call.remote(step, 0)]
        if way == "declared":
            calls.append(actors[1].call.remote(step, 2))
        with pytest.raises(troupe.MismatchError, match=r"rank 1 has skipped.*ZeroDivisionError"):
            ray.get(calls[0], timeout=60)
        ray.wait(calls, num_returns=len(calls), timeout=60)

    def test_members_that_disagree_on_the_size(self, actors, form):
        def check(rank):
            collective.init_collective_group(2 + rank, rank, "troupe")
            with pytest.raises(troupe.MismatchError, match="2 for rank 0, but 3 for rank 1"):
                collective.barrier()

        form([])
        by_rank(actors[:2], check)

    def test_a_missing_member_is_named_and_a_slow_one_is_awaited(self, actors, form):
        def alone(_):
            collective.init_collective_group(2, 0, "troupe")
            with pytest.raises(troupe.TimeoutError, match=r"rank 1 has not joined within 0\.1 s"):
                collective.barrier()

        def late(rank):
            time.sleep(1.2 * rank)
            collective.allreduce(x := np.ones(1))
            return x.item()

        form([])
        by_rank(actors[:2], lambda _: troupe.ray.register(timeout=0.1))
        try:
            by_rank(actors[:1], alone)
            by_rank(actors[1:2], lambda _: collective.init_collective_group(2, 1, "troupe"))
            assert by_rank(actors[:2], late) == [2, 2]
        finally:
            troupe.ray.register(actors)


def test_pipes_and_reshardings_refuse_tensors_without_data(actors):
    def lacking():
        (freed := torch.ones(64)).untyped_storage().resize_(0)
        return freed, torch._efficientzerotensor(64), torch.ones(64, device="meta")

    def use(rank):
        for x in lacking():
            with pytest.raises((TypeError, troupe.MismatchError), match=r"resized|no data"):
                plan.move(None if rank else x)
        if rank == 1:
            return [item.tolist() for item in pipe]
        with pipe:
            for x in lacking():
                with pytest.raises(TypeError, match=r"resized|no data"):
                    pipe.put({"x": x})
            return pipe.put(torch.tensor([1j]).conj())

    pipe = troupe.ray.pipe(actors[:1], actors[1:2])
    with troupe.ray.reshard(actors[:1], actors[1:2]) as plan:
        assert by_rank(actors[:2], use) == [None, [[-1j]]]


def direct(actor, function, *arguments):
    return actor.call.options(tensor_transport="troupe").remote(function, *arguments)


class TestDirectTransport:
    def test_an_actors_links_share_one_world(self, actors, count_worlds):
        """It comes first, while no links exist."""
        count_worlds(actors)
        for turn in range(3):
            assert ray.get(actors[turn - 1].call.remote(len, direct(actors[turn], np.ones, 2))) == 2
        assert max(count_worlds(actors)) <= 1

    @pytest.mark.parametrize("destination", [1, 2])
    def test_arrays_bypass_the_object_store(self, actors, destination):
        def make():
            large = np.arange(1e6)
            return {
                "twice": [large, large],
                "torch": (torch.arange(600_000).reshape(2, -1).T, torch.ones(()).bfloat16()),
                "pickled": [np.array(["a"]), np.ma.masked_less([1, 2], 2), ray.put(5), 7],
            }

        def check(got):
            assert got["twice"][0] is got["twice"][1]
            assert got["twice"][0].flags.writeable
            assert np.array_equal(got["twice"][0], np.arange(1e6))
            assert torch.equal(got["torch"][0], torch.arange(600_000).reshape(2, -1).T)
            assert got["torch"][1].dtype == torch.bfloat16
            text, masked, reference, number = got["pickled"]
            return text.tolist(), masked.tolist(), ray.get(reference), number

        made = direct(actors[0], make)
        assert ray.get(actors[destination].call.remote(check, made)) == (["a"], [None, 2], 5, 7)
        assert ray.experimental.get_local_object_locations([made])[made]["object_size"] < 2000
        assert ray.get(made, _use_object_store=True)["twice"][0][-1] == 999_999

    def test_put_and_get(self, actors):
        def put_in_a_list():
            return [ray.put(torch.arange(4.0), _tensor_transport="troupe")]

        own = ray.put({"x": np.arange(100_000)}, _tensor_transport="troupe")
        assert ray.get(actors[1].call.remote(lambda got: got["x"][-1], own)) == 99_999
        assert ray.get(own)["x"][-1] == 99_999
        assert ray.get(direct(actors[1], np.ones, 3)).tolist() == [1, 1, 1]
        nested = actors[0].call.remote(put_in_a_list)
        assert ray.get(actors[1].call.remote(lambda got: ray.get(got[0]).sum(), nested)) == 6
        (borrowed,) = ray.get(nested)
        ray.experimental.set_target_for_ref(borrowed, [target := torch.zeros(4)])
        assert ray.get(borrowed) is target
        assert target.tolist() == [0, 1, 2, 3]

    def test_a_freed_object_lets_go_of_its_arrays(self, actors):
        array = np.ones(100_000)
        watched, made = weakref.ref(array), ray.put(array, _tensor_transport="troupe")
        assert ray.get(actors[0].call.remote(np.sum, made)) == 100_000
        del array, made
        deadline = time.monotonic() + 20
        while watched() is not None:
            assert time.monotonic() < deadline
            time.sleep(0.02)

    def test_other_calls_still_share_numpy_arrays(self, actors):
        ray.wait([direct(actors[0], np.ones, 1)])
        assert not ray.get(actors[0].call.remote(np.ones, 100_000)).flags.writeable

    def test_results_without_arrays(self, actors):
        put = ray.put("4", _tensor_transport="troupe")
        assert (ray.get(put), ray.get(actors[1].double.remote(put), timeout=20)) == ("4", "44")
        assert ray.get(actors[1].double.remote(direct(actors[0], str, 4))) == "44"
        with pytest.raises(ZeroDivisionError):
            ray.get(actors[1].double.remote(direct(actors[0], divmod, 1, 0)), timeout=20)

    def test_a_tensor_whose_memory_is_gone_is_refused(self, actors):
        def freed():
            (x := torch.ones(64)).untyped_storage().resize_(0)
            return x

        with pytest.raises(TypeError, match="resized"):
            ray.get(actors[1].double.remote(direct(actors[0], freed)), timeout=60)
        assert by_rank(actors, lambda rank: rank) == [0, 1, 2]

    def test_many_transfers_in_all_directions(self, actors):
        calls = [
            actors[(turn + step) % 3].call.remote(np.max, direct(actors[turn % 3], np.arange, size))
            for turn, size in enumerate([1, 100_000] * 6)
            for step in range(3)
        ]
        assert ray.get(calls, timeout=60) == ([0] * 3 + [99_999] * 3) * 6
        assert left_in_store() == []

    def test_a_failed_transfer_spares_both_actors(self, actors):
        def spoil(key):
            store = ray._private.worker.global_worker.rdt_manager.rdt_store
            store.get_object(key)[1].dtype = "S8"

        source, destination = actors[:2]
        processes = by_rank(actors, lambda _: os.getpid())
        assert ray.get(destination.call.remote(np.sum, direct(source, np.ones, 4))) == 4
        spoilt = direct(source, lambda: [np.ones(100_000), np.ones(2)])
        ray.get(source.call.remote(spoil, spoilt.hex()))
        with pytest.raises(ray.exceptions.RayError, match=r"transfer has failed.*dtype"):
            ray.get(destination.call.remote(len, spoilt), timeout=20)
        assert ray.get(destination.call.remote(np.sum, direct(source, np.ones, 5))) == 5
        for other in source, destination:
            assert ray.get(other.call.remote(np.sum, direct(actors[2], np.ones, 6))) == 6
        assert by_rank(actors, lambda _: os.getpid()) == processes


@pytest.fixture(scope="module")
def communicator(actors):
    """One serves graph after graph."""
    return troupe.ray.GraphCommunicator(actors[::2])


class TestCompiledGraphs:
    @pytest.fixture
    def compile_graph(self, actors):
        graphs = []

        def compile_graph(bind):
            with InputNode() as inputs:
                picked = [actor.pick.bind(inputs, rank) for rank, actor in enumerate(actors[::2])]
                graphs.append(MultiOutputNode(bind(picked)).experimental_compile())
            return lambda *inputs: [x.tolist() for x in ray.get(graphs[-1].execute(inputs))]

        yield compile_graph
        graphs.pop().teardown()
        assert left_in_store() == []

    def test_every_collective_and_an_edge(self, actors, communicator, compile_graph):
        def bind(nodes):
            outputs = experimental.allgather.bind(nodes, transport=communicator)
            outputs += experimental.reducescatter.bind(nodes, GraphOp.AVG, transport=communicator)
            for op in GraphOp:
                outputs += experimental.allreduce.bind(nodes, op, transport=communicator)
            edge = actors[0].double.bind(nodes[0]).with_tensor_transport(transport=communicator)
            return [*outputs, actors[2].double.bind(edge)]

        run = compile_graph(bind)
        totals = {"SUM": [5, 11], "PRODUCT": [6, 30], "MAX": [3, 6], "MIN": [2, 5]}
        for kind, average in [(float, [2.5, 5.5]), (int, [2, 5])]:
            results = run([kind(2), kind(6)], [kind(3), kind(5)])
            assert results[:4] == [[2, 6, 3, 5]] * 2 + [average[:1], average[1:]]
            assert results[4:-1] == [totals.get(op.name, average) for op in GraphOp for _ in "01"]
            assert results[-1] == [8, 24]

    def test_bad_inputs_fail_one_execution_at_once(self, communicator, compile_graph, monkeypatch):
        # Ray raises the first error that it reads, and by default waits only 0.1 s for rank 0's
        # before it tries rank 1, whose error may be its own and not the mismatch.
        context = DAGContext.get_current()
        monkeypatch.setattr(context, "read_iteration_timeout", context.get_timeout)
        run = compile_graph(
            lambda nodes: experimental.reducescatter.bind(nodes, transport=communicator)
        )
        for other, message in [
            ([1] * 4, r"rank 0 has .*\(2,\), but rank 1 has .*\(4,\)"),
            ([1] * 3, r"rank 0 has .*\(2,\), but rank 1 has .*\(3,\), which Ray refuses"),
            ([1.0] * 2, r"int64.*float32"),
            ("no data", r"rank 1 has raised KeyError\('no data'\)"),
        ]:
            with pytest.raises(troupe.MismatchError, match=message):
                run([7, 7], other)
            assert run([1, 2], [3, 4]) == [[4], [6]]

    def test_several_tensors_are_compared_one_by_one(self, actors, communicator):
        def make(lengths):
            import torch

            return torch.ones(lengths[0]), torch.ones(lengths[1])

        with InputNode() as inputs:
            pairs = [
                actor.call.options(num_returns=2).bind(make, inputs[rank])
                for rank, actor in enumerate(actors[::2])
            ]
        totals = experimental.allreduce.bind(
            list(map(list, zip(*pairs, strict=True))), transport=communicator
        )
        graph = MultiOutputNode([node for pair in totals for node in pair]).experimental_compile()
        try:
            assert ray.get(graph.execute([2, 4], [2, 4]), timeout=30)[0].tolist() == [2, 2]
            with pytest.raises(troupe.MismatchError, match=r"\(2,\).*\(4,\).*\(4,\).*\(2,\)"):
                ray.get(graph.execute([2, 4], [4, 2]), timeout=30)
        finally:
            graph.teardown()

    def test_a_teardown_frees_a_rank_that_waits_for_another(self, actors, communicator):
        with InputNode() as inputs:
            late = actors[2].double.bind(actors[1].call.bind(time.sleep, inputs[0]))
            nodes = [actors[0].pick.bind(inputs[1], 0), late]
        outputs = experimental.allreduce.bind(nodes, transport=communicator)
        graph = MultiOutputNode(outputs).experimental_compile()
        with pytest.raises(ray.exceptions.RayChannelTimeoutError):
            ray.get(graph.execute(1.5, [[1]]), timeout=0.3)
        graph.teardown()
        # This needs the threads that ran the graph.
        assert ray.get(actors[2].call.remote(len, direct(actors[0], np.ones, 3)), timeout=20) == 3

    def test_the_calls_of_an_edge_between_gpus(self, actors, communicator):
        """Ray makes them only on GPUs."""

        def check(rank):
            communicator.initialize(rank)
            if rank == 0:
                with communicator.send_stream:
                    communicator.send(torch.arange(100_000), 1)
                communicator.recv((), torch.int64, 1)
                communicator.destroy()
                return
            got = communicator.recv(
                (100_000,), torch.int64, 0, lambda s, d: torch.zeros(s, dtype=d)
            )
            assert torch.equal(got, torch.arange(100_000))
            communicator.send(got[0], 0)
            with pytest.raises(ray.exceptions.RayChannelError, match="closed"):
                communicator.recv((), torch.int64, 0)
            communicator.destroy()

        by_rank(actors[::2], check)


@pytest.mark.parametrize("name", ["register", "GraphCommunicator"])
def test_bad_arguments(actors, name):
    call = getattr(troupe.ray, name)
    with pytest.raises(TypeError, match=rf"{name}: actors\[1\] is 3"):
        call([actors[0], 3])
    with pytest.raises(TypeError, match="must be a list"):
        call(actors[0])
    with pytest.raises(ValueError, match="timeout is -1"):
        call(actors, timeout=-1)
    with pytest.raises(TypeError, match=f"{name}: timeout is None"):
        call(actors, timeout=None)


def test_a_graph_needs_distinct_actors(actors):
    with pytest.raises(ValueError, match="no actors"):
        troupe.ray.GraphCommunicator([])
    with pytest.raises(ValueError, match=r"actors\[0\] and actors\[3\] are the same"):
        troupe.ray.GraphCommunicator(actors * 2)


def test_unsupported_versions_of_ray(monkeypatch):
    monkeypatch.delattr("ray.dag.compiled_dag_node.ExecutableTask.cancel")
    with pytest.raises(troupe.Error, match=r"not supported, as it has no .*cancel; install"):
        troupe.ray.GraphCommunicator([])
    monkeypatch.setattr(ray, "__version__", "2.9.3")
    with pytest.raises(troupe.Error, match=r"register: Ray 2\.9\.3 is too old; .* from 2\.56"):
        troupe.ray.register()


def test_importing_the_adapters_loads_no_framework():
    source = "import sys; from troupe.ray import GraphCommunicator, register; print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", source], text=True, timeout=60).split()
    assert {"torch", "jax"}.isdisjoint(loaded)


def test_the_example_of_a_compiled_graph(capsys):
    runpy.run_path(str(Path(__file__).parents[3] / "mpi-examples/ray/compiled_graph.py"))["main"]()
    assert "100 steps on 2 workers match one process" in capsys.readouterr().out
