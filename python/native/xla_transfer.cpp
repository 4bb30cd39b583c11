#include "xla_transfer.h"

#include <algorithm>
#include <array>
#include <cstring>

namespace troupe::python::xla {
namespace {

using collectives::Collective;
using collectives::Team;

constexpr std::array<Kind, 6> kinds{{{"psum", Collective::allreduce},
                                     {"pmean", Collective::allreduce},
                                     {"all_gather", Collective::allgather},
                                     {"psum_scatter", Collective::reduce_scatter},
                                     {"all_to_all", Collective::alltoall},
                                     {"ppermute", Collective::neighborhood}}};

struct Item {
  std::size_t bytes;
  Element element;
};

Item item_of(DataType type) {
  switch (type) {
    case DataType::int8:
      return {1, Element::int8};
    case DataType::int16:
      return {2, Element::int16};
    case DataType::int32:
      return {4, Element::int32};
    case DataType::int64:
      return {8, Element::int64};
    case DataType::uint8:
      return {1, Element::uint8};
    case DataType::uint16:
      return {2, Element::uint16};
    case DataType::uint32:
      return {4, Element::uint32};
    case DataType::uint64:
      return {8, Element::uint64};
    case DataType::float16:
      return {2, Element::half};
    case DataType::bfloat16:
      return {2, Element::bfloat16};
    case DataType::float32:
      return {4, Element::c_float};
    case DataType::float64:
      return {8, Element::c_double};
    case DataType::complex64:
      return {8, Element::c_float_complex};
    case DataType::complex128:
      return {16, Element::c_double_complex};
  }
  return {1, Element::packed};
}

std::span<std::byte> bytes_in(const Tensor& tensor) {
  std::size_t bytes = item_of(tensor.type).bytes;
  for (std::int64_t axis = 0; axis < tensor.axis_count; ++axis)
    bytes *= static_cast<std::size_t>(tensor.lengths[axis]);
  return {tensor.data, bytes};
}

// The first is the token that keeps the calls in order.
std::span<const Tensor* const> after_token(const Tensors& tensors) {
  return {tensors.items + 1, static_cast<std::size_t>(tensors.count - 1)};
}

// Some tensors as one buffer: the first block of each, then the second block of each, and so on.
// A single tensor is that already, and is not copied.
class Fused {
 public:
  // It takes those of that type, or else all.
  Fused(Pool& pool, std::span<const Tensor* const> tensors, std::optional<DataType> type,
        int block_count)
      : tensors_(tensors), type_(type), block_count_(static_cast<std::size_t>(block_count)) {
    std::size_t total = 0;
    for_each([&](std::span<std::byte> bytes) {
      whole_ = bytes;
      total += bytes.size();
    });
    if (total == whole_.size()) return;
    scratch_ = Scratch(pool, total);
    whole_ = scratch_.bytes();
  }

  std::span<std::byte> bytes() const { return whole_; }
  std::size_t block_bytes() const { return whole_.size() / block_count_; }
  void pack() const {
    for_each_block([](auto* own, auto* fused, auto size) { std::memcpy(fused, own, size); });
  }
  void unpack() const {
    for_each_block([](auto* own, auto* fused, auto size) { std::memcpy(own, fused, size); });
  }

 private:
  template <typename Visit>
  void for_each(const Visit& visit) const {
    for (const Tensor* tensor : tensors_) {
      if (type_ && tensor->type != type_) continue;
      if (const std::span bytes = bytes_in(*tensor); !bytes.empty()) visit(bytes);
    }
  }
  template <typename Copy>
  void for_each_block(const Copy& copy_block) const {
    if (scratch_.bytes().empty()) return;
    std::size_t offset = 0;
    for_each([&](std::span<std::byte> bytes) {
      const std::size_t size = bytes.size() / block_count_;
      for (std::size_t block = 0; block < block_count_; ++block)
        copy_block(&bytes[block * size], &whole_[block * block_bytes() + offset], size);
      offset += size;
    });
  }

  std::span<const Tensor* const> tensors_;
  std::optional<DataType> type_;
  std::size_t block_count_;
  Scratch scratch_;
  std::span<std::byte> whole_;
};

Task permute(const Team& team, const Call& call, std::span<std::byte> input,
             std::span<std::byte> output) {
  if (call.source == team.rank()) {
    std::ranges::copy(input, output.begin());
    co_return;
  }
  collectives::Batch batch(team, 1, 1);
  if (call.destination != Call::no_rank) batch.add(collectives::Send{call.destination, input});
  if (call.source != Call::no_rank) {
    batch.add(collectives::Receive{call.source, output});
  } else {
    std::ranges::fill(output, std::byte{0});
  }
  co_await batch;
}

// Sums the arrays of one type, or with no type moves them all.
Task transfer_fused(const Team& team, Channel& channel, const Call& call,
                    std::optional<DataType> type) {
  using enum Collective;
  const Collective collective = call.kind->collective;
  const bool scatters = collective == reduce_scatter || collective == alltoall;
  const bool gathers = collective == allgather || collective == alltoall;
  const Fused input(team.pool(), call.inputs, type, scatters ? team.size() : 1);
  const Fused output(team.pool(), call.outputs, type, gathers ? team.size() : 1);
  input.pack();
  if (collective == neighborhood) {
    co_await permute(team, call, input.bytes(), output.bytes());
  } else {
    collectives::Operation operation{
        .collective = collective, .input = input.bytes(), .output = output.bytes()};
    operation.is_reproducible = Process::get().settings().reproducible;
    if (type) operation.reduction = predefined_reduction(ReduceOp::sum, item_of(*type).element);
    const collectives::Resources resources{Process::get().nccl_backend, channel.members,
                                           channel.nccl_communicators};
    co_await collectives::start(team, resources, operation);
  }
  if (!team.has_failed()) output.unpack();
}

}  // namespace

Call::Call(const CallFrame& frame)
    : inputs(after_token(frame.operands)), outputs(after_token(frame.results)) {
  const void* const* values = frame.attributes.values;
  const auto text = [&](int index) {
    const auto* value = static_cast<const Text*>(values[index]);
    return std::string_view(value->data, value->size);
  };
  const auto number = [&](int index) {
    return *static_cast<const std::int64_t*>(static_cast<const Scalar*>(values[index])->value);
  };
  description = text(0);
  destination = static_cast<int>(number(1));
  digest = static_cast<std::uint64_t>(number(2));
  key = number(3);
  kind = std::ranges::find_if(kinds, [&](const Kind& each) { return each.name == text(4); });
  source = static_cast<int>(number(5));
}

std::size_t Call::input_bytes() const {
  std::size_t total = 0;
  for (const Tensor* tensor : inputs) total += bytes_in(*tensor).size();
  return total;
}

Task transfer(Team team, Channel& channel, const Call& call) {
  const Collective collective = call.kind->collective;
  if (collective != Collective::allreduce && collective != Collective::reduce_scatter)
    co_return co_await transfer_fused(team, channel, call, std::nullopt);
  std::uint64_t summed_types = 0;
  for (const Tensor* tensor : call.inputs) {
    const std::uint64_t bit = std::uint64_t{1} << static_cast<int>(tensor->type);
    if ((summed_types & bit) != 0) continue;
    summed_types |= bit;
    co_await transfer_fused(team, channel, call, tensor->type);
  }
}

}  // namespace troupe::python::xla
