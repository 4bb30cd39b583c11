#include "collectives/nccl/route_vote.h"

#include <fmt/core.h>

#include <array>
#include <cstring>

#include "collectives/messages/algorithms.h"

namespace troupe::collectives {
namespace {

void add_votes(const std::byte* left, const std::byte* right, std::byte* result,
               std::size_t /*bytes*/) {
  RouteVote sum;
  RouteVote other;
  std::memcpy(&sum, left, sizeof sum);
  std::memcpy(&other, right, sizeof other);
  sum.device_set += other.device_set;
  sum.call_balance += other.call_balance;
  sum.version_balance += other.version_balance;
  sum.most_bytes = std::max(sum.most_bytes, other.most_bytes);
  sum.fewest_bytes = std::min(sum.fewest_bytes, other.fewest_bytes);
  sum.has_device_memory |= other.has_device_memory;
  sum.veto(other.fallback, other.vetoing_rank);
  std::memcpy(result, &sum, sizeof sum);
}

}  // namespace

void RouteVote::veto(FallbackReason reason, int rank) {
  if (reason >= fallback) return;
  fallback = reason;
  vetoing_rank = rank;
}

std::string RouteVote::reason() const {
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
  static_assert(texts.size() == static_cast<std::size_t>(FallbackReason::none) + 1);
  return fmt::format(fmt::runtime(texts.at(static_cast<std::size_t>(fallback))), vetoing_rank);
}

std::uint64_t share_of_balance(std::uint64_t value, const Team& team) {
  return hash_together(value, static_cast<std::uint64_t>(team.rank())) -
         hash_together(value, static_cast<std::uint64_t>(team.rank_at(1)));
}

Task sum_votes(Team team, RouteVote& vote) {
  const Buffer bytes(&vote, sizeof vote);
  const Reduction addition{.kernel = add_votes, .element_bytes = sizeof(RouteVote)};
  co_await doubling_allreduce(team, bytes, bytes, addition);
  if (vote.call_balance != 0) vote.veto(FallbackReason::disagreement);
  if (vote.version_balance != 0) vote.veto(FallbackReason::versions);
}

}  // namespace troupe::collectives
