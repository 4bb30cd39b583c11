#include "communicator/consensus.h"

#include <array>

#include "base/error.h"
#include "communicator/sharing.h"

namespace troupe {

Task share_failure(const collectives::Team& team, std::exception_ptr own) {
  const Reduction least = predefined_reduction(ReduceOp::minimum, Element::c_int);
  int failed_rank = own ? team.rank() : team.size();
  const Buffer lowest(&failed_rank, sizeof failed_rank);
  co_await allreduce(team, lowest, lowest, least);
  if (team.has_failed() || failed_rank == team.size()) co_return;

  struct SharedError {
    ErrorClass error_class;
    std::array<char, 1024> text;
  } shared{};
  if (team.rank() == failed_rank) {
    const Error error = as_error(own);
    shared.error_class = error.error_class();
    std::string_view(error.what()).copy(shared.text.data(), shared.text.size() - 1);
  }
  co_await broadcast(team, Buffer(&shared, sizeof shared), failed_rank);
  if (own) std::rethrow_exception(std::move(own));
  if (!team.has_failed())
    fail(shared.error_class, "on rank {}, {}", failed_rank, shared.text.data());
}

void require_same(Communicator& members, std::int64_t value, std::string_view noun) {
  const std::vector<std::int64_t> all = share_all(members, value);
  const auto odd = std::ranges::find_if(all, [&](std::int64_t each) { return each != all[0]; });
  if (odd == all.end()) return;
  fail(ErrorClass::not_same,
       "the {} is {} on rank 0 and {} on rank {}, but must be the same on all", noun, all[0], *odd,
       odd - all.begin());
}

}  // namespace troupe
