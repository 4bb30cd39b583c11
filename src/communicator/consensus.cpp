#include "communicator/consensus.h"

#include <array>

#include "base/error.h"
#include "communicator/sharing.h"

namespace troupe {

Task share_failure(const collectives::Team& team, std::exception_ptr own) {
  const Reduction least = predefined_reduction(ReduceOp::minimum, Element::c_int);
  int teller = own ? team.rank() : team.size();
  const Buffer vote(&teller, sizeof teller);
  co_await allreduce(team, vote, vote, least);
  if (team.has_failed() || teller == team.size()) co_return;

  struct News {
    ErrorClass error_class;
    std::array<char, 1024> text;
  } news{};
  if (team.rank() == teller) {
    const Error error = as_error(own);
    news.error_class = error.error_class();
    std::string_view(error.what()).copy(news.text.data(), news.text.size() - 1);
  }
  co_await broadcast(team, Buffer(&news, sizeof news), teller);
  if (own) std::rethrow_exception(std::move(own));
  if (!team.has_failed()) fail(news.error_class, "on rank {}, {}", teller, news.text.data());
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
