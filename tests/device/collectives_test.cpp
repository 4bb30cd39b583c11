#include <cstring>

#include "collectives/collectives.h"
#include "device/fixture.h"

namespace {

FOR_ANY_MEMORY(Collectives);

constexpr std::array both_sizes{few, many};
int last() { return size_of() - 1; }

TEST_P(Collectives, Broadcast) {
  for (const int count : both_sizes) {
    Array data(memory(), values_of(rank_in(), count));
    EXPECT_ROUTE(MPI_Bcast(data.data(), count, MPI_INT, last(), world), is_usual(count));
    EXPECT_TRUE(data.values() == values_of(last(), count));
  }
}

// MPI_Allreduce stages such data first. Here the algorithms get the GPU's buffers themselves.
TEST_P(Collectives, AlgorithmsReduceThroughTheGpusMemory) {
  using namespace troupe;
  Process& process = Process::get();
  const Reduction sum = predefined_reduction(ReduceOp::sum, Element::c_int);
  for (const int count : both_sizes) {
    Array own(memory(), values_of(rank_in(), count));
    Array result(memory(), zeros(count));
    {
      const EngineLock::Held held(process.engine.progress.lock());
      const Buffer input = process.devices.locate({own.data(), own.bytes()});
      const Buffer output = process.devices.locate({result.data(), result.bytes()});
      EXPECT_EQ(ScratchBuffer::copy_of(process.engine.pool(), input).buffer().device_memory(),
                input.device_memory());
      const Communicator& all = process.everyone();
      Communicator apart(all.world(), all.shared_group(), derive_context(all.context(), 7919));
      collectives::run_to_completion(apart, [&](const collectives::Team& team) {
        return allreduce(team, input, output, sum);
      });
    }
    EXPECT_TRUE(result.values() == sums(count));
  }
}

TEST_P(Collectives, Allreduce) {
  for (const int count : both_sizes) {
    Array own(memory(), values_of(rank_in(), count));
    Array result(memory(), zeros(count));
    EXPECT_ROUTE(MPI_Allreduce(own.data(), result.data(), count, MPI_INT, MPI_SUM, world),
                 is_usual(count));
    EXPECT_ROUTE(MPI_Allreduce(MPI_IN_PLACE, own.data(), count, MPI_INT, MPI_MAX, world),
                 is_usual(count));
    EXPECT_TRUE(result.values() == sums(count) && own.values() == values_of(last(), count));
  }
}

TEST_P(Collectives, Reduce) {
  for (const int count : both_sizes) {
    const bool is_root = rank_in() == last();
    Array own(memory(), values_of(rank_in(), count));
    EXPECT_ROUTE(MPI_Reduce(is_root ? MPI_IN_PLACE : own.data(), is_root ? own.data() : nullptr,
                            count, MPI_INT, MPI_SUM, last(), world),
                 is_usual(count));
    EXPECT_TRUE(own.values() == (is_root ? sums(count) : values_of(rank_in(), count)));
  }
}

TEST_P(Collectives, Allgather) {
  for (const int count : both_sizes) {
    Array own(memory(), values_of(rank_in(), count));
    Array all(memory(), zeros(size_of() * count));
    EXPECT_ROUTE(MPI_Allgather(own.data(), count, MPI_INT, all.data(), count, MPI_INT, world),
                 is_usual(count));
    EXPECT_TRUE(all.values() == all_values(count));
    Ints only_own = zeros(size_of() * count);
    std::ranges::copy(values_of(rank_in(), count),
                      only_own.begin() + std::ptrdiff_t{rank_in()} * count);
    Array in_place(memory(), only_own);
    EXPECT_ROUTE(MPI_Allgather(MPI_IN_PLACE, 0, MPI_INT, in_place.data(), count, MPI_INT, world),
                 is_usual(count));
    EXPECT_TRUE(in_place.values() == all_values(count));
  }
}

TEST_P(Collectives, GatherAndScatter) {
  for (const int count : both_sizes) {
    Array own(memory(), values_of(rank_in(), count));
    Array all(memory(), zeros(rank_in() == last() ? size_of() * count : 0));
    Array back(memory(), zeros(count));
    EXPECT_ROUTE(MPI_Gather(own.data(), count, MPI_INT, all.data(), count, MPI_INT, last(), world),
                 is_usual(count));
    EXPECT_ROUTE(
        MPI_Scatter(all.data(), count, MPI_INT, back.data(), count, MPI_INT, last(), world),
        is_usual(count));
    EXPECT_TRUE(rank_in() != last() || all.values() == all_values(count));
    EXPECT_TRUE(back.values() == own.values());
  }
}

TEST_P(Collectives, ReduceScatterBlock) {
  for (const int count : both_sizes) {
    Array all(memory(), values_of(rank_in(), size_of() * count));
    Array result(memory(), zeros(count));
    EXPECT_ROUTE(
        MPI_Reduce_scatter_block(all.data(), result.data(), count, MPI_INT, MPI_SUM, world),
        is_usual(count));
    EXPECT_ROUTE(MPI_Reduce_scatter_block(MPI_IN_PLACE, all.data(), count, MPI_INT, MPI_SUM, world),
                 is_usual(count));
    const Ints expected = part_of(sums(size_of() * count), rank_in() * count, count);
    EXPECT_TRUE(result.values() == expected && part_of(all.values(), 0, count) == expected);
  }
}

TEST_P(Collectives, Alltoall) {
  for (const int count : both_sizes) {
    Array sent(memory(), values_of(rank_in(), size_of() * count));
    Array arrived(memory(), zeros(size_of() * count));
    EXPECT_ROUTE(MPI_Alltoall(sent.data(), count, MPI_INT, arrived.data(), count, MPI_INT, world),
                 is_usual(count));
    EXPECT_TRUE(part_of(arrived.values(), left() * count, count) ==
                part_of(values_of(left(), size_of() * count), rank_in() * count, count));
    EXPECT_ROUTE(MPI_Alltoall(MPI_IN_PLACE, 0, MPI_INT, arrived.data(), count, MPI_INT, world),
                 is_never_nccl(count == few ? "small" : "in place"));
    EXPECT_TRUE(arrived.values() == sent.values());
  }
}

// Rank r's block has r + 1 units.
struct Uneven {
  explicit Uneven(int unit) {
    for (int rank = 0; rank < size_of(); ++rank) {
      starts.push_back(total);
      total += sizes.emplace_back((rank + 1) * unit);
    }
    own_size = (rank_in() + 1) * unit;
    own_start = starts.at(static_cast<std::size_t>(rank_in()));
  }
  Ints sizes;
  Ints starts;
  int total = 0;
  int own_size;
  int own_start;
};

TEST_P(Collectives, UnevenBlocks) {
  for (const int count : {few, many / 8}) {
    const Uneven blocks(count);
    const Ints whole = sums(blocks.total);
    Array operands(memory(), values_of(rank_in(), blocks.total));
    Array own(memory(), zeros(blocks.own_size));
    Array all(memory(), zeros(blocks.total));
    Array at_root(memory(), zeros(blocks.total));
    EXPECT_ROUTE(MPI_Reduce_scatter(operands.data(), own.data(), blocks.sizes.data(), MPI_INT,
                                    MPI_SUM, world),
                 is_usual(count));
    EXPECT_ROUTE(MPI_Allgatherv(own.data(), blocks.own_size, MPI_INT, all.data(),
                                blocks.sizes.data(), blocks.starts.data(), MPI_INT, world),
                 is_usual(count));
    EXPECT_ROUTE(MPI_Gatherv(own.data(), blocks.own_size, MPI_INT, at_root.data(),
                             blocks.sizes.data(), blocks.starts.data(), MPI_INT, 0, world),
                 is_never_nccl("no such collective"));
    MPI_Reduce_scatter(MPI_IN_PLACE, operands.data(), blocks.sizes.data(), MPI_INT, MPI_SUM, world);
    EXPECT_TRUE(all.values() == whole && (rank_in() != 0 || at_root.values() == whole));
    EXPECT_TRUE(part_of(operands.values(), 0, blocks.own_size) ==
                part_of(whole, blocks.own_start, blocks.own_size));
  }
}

// Only rank 0 knows that anything is large.
TEST_P(Collectives, AlltoallvWithOneLargeBlock) {
  for (const int count : both_sizes) {
    const auto size = static_cast<std::size_t>(size_of());
    Ints sent_sizes(size);
    Ints arrived_sizes(size);
    if (rank_in() == 0) sent_sizes.back() = count;
    if (rank_in() == last()) arrived_sizes.front() = count;
    Array sent(memory(), values_of(7, count));
    Array arrived(memory(), zeros(count));
    const std::string route = route_of([&] {
      MPI_Alltoallv(sent.data(), sent_sizes.data(), Ints(size).data(), MPI_INT, arrived.data(),
                    arrived_sizes.data(), Ints(size).data(), MPI_INT, world);
    });
    if (rank_in() == 0) {
      // A rank that has no data does not count as having host memory.
      const bool are_both_on_gpus =
          GetParam() == Buffers::mixed && last() % 2 == 0 && count == many;
      EXPECT_THAT(route, are_both_on_gpus ? is_nccl() : is_usual(count));
    }
    EXPECT_TRUE(arrived.values() == (rank_in() == last() ? sent.values() : zeros(count)));
  }
}

TEST_P(Collectives, WhatNcclLacks) {
  Array shorts(memory(), std::vector<short>(many, 2));
  EXPECT_ROUTE(MPI_Allreduce(MPI_IN_PLACE, shorts.data(), many, MPI_SHORT, MPI_SUM, world),
               is_never_nccl("lacks this type"));
  EXPECT_TRUE(shorts.values() == std::vector(many, static_cast<short>(2 * size_of())));

  // An operation of three ints, which do not divide a segment, that keeps the left operand.
  MPI_Datatype triple;
  MPI_Type_contiguous(3, MPI_INT, &triple);
  MPI_Op first;
  MPI_Op_create(
      [](void* in, void* in_out, int* count, MPI_Datatype*) {
        std::memcpy(in_out, in, 12 * static_cast<std::size_t>(*count));
      },
      0, &first);
  Array triples(memory(), values_of(rank_in(), 3 * many));
  EXPECT_ROUTE(MPI_Allreduce(MPI_IN_PLACE, triples.data(), many, committed(triple), first, world),
               is_never_nccl("lacks this type"));
  EXPECT_TRUE(triples.values() == values_of(0, 3 * many));

  Array ones(memory(), Ints(many, 1));
  EXPECT_ROUTE(MPI_Scan(MPI_IN_PLACE, ones.data(), many, MPI_INT, MPI_SUM, world),
               is_never_nccl("no such collective"));
  EXPECT_TRUE(ones.values() == Ints(many, rank_in() + 1));
}

TEST_P(Collectives, OneRankHasADerivedType) {
  MPI_Datatype every_other;
  MPI_Type_vector(many, 1, 2, MPI_INT, &every_other);
  Ints spread = zeros(2 * many);
  for (std::size_t index = 0; index < spread.size(); ++index)
    spread[index] = index % 2 == 0 ? static_cast<int>(index / 2) : -1;
  const bool is_root = rank_in() == 0;
  Array data(memory(), is_root ? spread : zeros(many));
  EXPECT_ROUTE(
      MPI_Bcast(data.data(), is_root ? 1 : many, is_root ? committed(every_other) : MPI_INT, 0,
                world),
      is_never_nccl(GetParam() == Buffers::device ? "rank 0 has a buffer that is not contiguous"
                                                  : ""));
  EXPECT_TRUE(data.values() == (is_root ? spread : values_of(0, many)));
}

TEST_P(Collectives, PersistentOnesStartAgain) {
  Array data(memory(), Ints(many, 1));
  MPI_Request request;
  MPI_Allreduce_init(MPI_IN_PLACE, data.data(), many, MPI_INT, MPI_SUM, world, MPI_INFO_NULL,
                     &request);
  for (int turn = 0; turn < 2; ++turn)
    EXPECT_ROUTE((MPI_Start(&request), MPI_Wait(&request, MPI_STATUS_IGNORE)), is_usual(many));
  MPI_Request_free(&request);
  EXPECT_TRUE(data.values() == Ints(many, size_of() * size_of()));
}

TEST_P(Collectives, AcrossAnIntercommunicator) {
  if (size_of() < 2) GTEST_SKIP();
  MPI_Comm half;
  MPI_Comm across;
  MPI_Comm_split(world, rank_in() == 0, 0, &half);
  MPI_Intercomm_create(half, 0, world, rank_in() == 0 ? 1 : 0, 0, &across);
  Array own(memory(), Ints(many, 1));
  Array result(memory(), zeros(many));
  EXPECT_ROUTE(MPI_Allreduce(own.data(), result.data(), many, MPI_INT, MPI_SUM, across),
               is_never_nccl(""));
  EXPECT_TRUE(result.values() == Ints(many, rank_in() == 0 ? last() : 1));
  MPI_Comm_free(&across);
  MPI_Comm_free(&half);
}

using Nccl = OnGpu;

template <typename Value>
void expect_arithmetic(MPI_Datatype type, Value two, Value four) {
  MPI_Comm pair;
  MPI_Comm_split(world, rank_in() / 2, 0, &pair);
  const bool is_pair = size_of(pair) == 2;
  for (MPI_Op operation : {MPI_SUM, MPI_PROD, MPI_MIN, MPI_MAX}) {
    const bool chooses = operation == MPI_MIN || operation == MPI_MAX;
    const Value own = chooses && rank_in(pair) == 1 ? four : two;
    Array data(Memory::device, std::vector<Value>(140'000, own));
    const std::string route =
        route_of([&] { MPI_Allreduce(MPI_IN_PLACE, data.data(), 140'000, type, operation, pair); });
    if (is_pair) {
      EXPECT_THAT(route, is_nccl());
    }
    EXPECT_TRUE(data.values() ==
                std::vector<Value>(140'000, is_pair && operation != MPI_MIN ? four : two));
  }
  MPI_Comm_free(&pair);
}

TEST_F(Nccl, HasEachTypeAndOperationOnSplitCommunicators) {
  expect_arithmetic<std::int8_t>(MPI_INT8_T, 2, 4);
  expect_arithmetic<std::uint32_t>(MPI_UNSIGNED, 2, 4);
  expect_arithmetic<long>(MPI_LONG, 2, 4);
  expect_arithmetic<float>(MPI_FLOAT, 2, 4);
  expect_arithmetic<double>(MPI_DOUBLE, 2, 4);
  expect_arithmetic<std::uint16_t>(MPIX_C_FLOAT16, 0x4000, 0x4400);
  expect_arithmetic<std::uint16_t>(MPIX_BFLOAT16, 0x4000, 0x4080);
}

TEST_F(Nccl, NonblockingOnesMayStartInAnyOrder) {
  std::array<MPI_Comm, 2> comms{};
  for (MPI_Comm& comm : comms) MPI_Comm_dup(world, &comm);
  Array first(Memory::device, values_of(rank_in(), many));
  Array second(Memory::device, Ints(many, 1));
  const std::array data{first.data(), second.data()};
  std::array<MPI_Request, 2> requests{};
  const std::string routes = route_of([&] {
    for (const int turn : {0, 1}) {
      const auto which = static_cast<std::size_t>(rank_in() + turn) % 2;
      MPI_Iallreduce(MPI_IN_PLACE, data.at(which), many, MPI_INT, MPI_SUM, comms.at(which),
                     &requests.at(which));
    }
    MPI_Waitall(2, requests.data(), MPI_STATUSES_IGNORE);
  });
  // With more ranks, one may be over before the other asks.
  EXPECT_THAT(routes, testing::ContainsRegex(size_of() == 1 ? "no agreed order"
                                                            : "no agreed order|NCCL,|share a GPU"));
  EXPECT_TRUE(first.values() == sums(many) && second.values() == Ints(many, size_of()));
  for (MPI_Comm& comm : comms) MPI_Comm_free(&comm);
}

TEST_F(Nccl, EachBufferDecidesItsGpu) {
  use_gpu(rank_in() + size_of());
  Array far(Memory::device, values_of(rank_in(), many));
  use_gpu(rank_in());
  Array near(Memory::device, zeros(many));
  const std::string apart =
      route_of([&] { MPI_Allreduce(far.data(), near.data(), many, MPI_INT, MPI_SUM, world); });
  if (size_of() % gpu_count() != 0) {
    EXPECT_THAT(apart, is_staged("several GPUs"));
  }
  EXPECT_ROUTE(MPI_Allreduce(MPI_IN_PLACE, far.data(), many, MPI_INT, MPI_SUM, world), is_nccl());
  EXPECT_TRUE(near.values() == sums(many) && far.values() == near.values());
}

}  // namespace
