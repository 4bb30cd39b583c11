#include "collectives/device/ballot.h"

#include <fmt/core.h>

#include <array>
#include <cstring>

#include "collectives/algorithms.h"

namespace troupe::collectives {
namespace {

void add_ballots(const std::byte* left, const std::byte* right, std::byte* result,
                 std::size_t /*bytes*/) {
  Ballot sum;
  Ballot other;
  std::memcpy(&sum, left, sizeof sum);
  std::memcpy(&other, right, sizeof other);
  sum.seating += other.seating;
  sum.call_balance += other.call_balance;
  sum.version_balance += other.version_balance;
  sum.most_bytes = std::max(sum.most_bytes, other.most_bytes);
  sum.fewest_bytes = std::min(sum.fewest_bytes, other.fewest_bytes);
  sum.has_device_memory |= other.has_device_memory;
  sum.object(other.objection, other.objector);
  std::memcpy(result, &sum, sizeof sum);
}

}  // namespace

void Ballot::object(Objection reason, int rank) {
  if (reason >= objection) return;
  objection = reason;
  objector = rank;
}

std::string Ballot::reason() const {
  constexpr std::array texts{
      "TROUPE_NCCL is 0",
      "rank {} has no GPU",
      "the communicator is an intercommunicator",
      "NCCL has no such collective",
      "TROUPE_REPRODUCIBLE is 1, and NCCL's order of operands is its own",
      "NCCL lacks this type or operation",
      "NCCL cannot do this in place",
      "rank {} has a buffer in host memory",
      "rank {} has a buffer in managed memory",
      "rank {} has a buffer that is not contiguous",
      "rank {} has buffers on several GPUs",
      "rank {} cannot load NCCL; troupe-info says why",
      "the data is small",
      "the ranks' arguments disagree",
      "the ranks have different versions of NCCL",
      "ranks share a GPU",
      "rank {} has another NCCL operation under way, and the two have no agreed order",
      "rank {} has as many NCCL partners as it may",
      "the buffers are large, and each rank's are on a GPU of its own"};
  static_assert(texts.size() == static_cast<std::size_t>(Objection::none) + 1);
  return fmt::format(fmt::runtime(texts.at(static_cast<std::size_t>(objection))), objector);
}

std::uint64_t share_of_balance(std::uint64_t value, const Team& team) {
  return hash_together(value, static_cast<std::uint64_t>(team.rank())) -
         hash_together(value, static_cast<std::uint64_t>(team.rank_at(1)));
}

Task vote(Team team, Ballot& ballot) {
  const Output bytes = std::as_writable_bytes(std::span(&ballot, 1));
  const Reduction addition{.kernel = add_ballots, .element_bytes = sizeof(Ballot)};
  co_await doubling_allreduce(team, bytes, bytes, addition);
  if (ballot.call_balance != 0) ballot.object(Objection::disagreement);
  if (ballot.version_balance != 0) ballot.object(Objection::versions);
}

}  // namespace troupe::collectives
