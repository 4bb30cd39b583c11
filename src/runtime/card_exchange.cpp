#include "runtime/card_exchange.h"

namespace troupe {

CardExchange::CardExchange(Engine& engine, Bootstrap& bootstrap, const std::string& own_card)
    : engine_(engine),
      bootstrap_(bootstrap),
      has_published_(static_cast<std::size_t>(bootstrap.size())) {
  bootstrap_.publish(own_card);
  has_published_[static_cast<std::size_t>(bootstrap_.rank())] = true;
  bootstrap_.start_barrier([this] {
    have_all_published_ = true;
    engine_.progress.lock().doorbell().ring();
  });
}

void CardExchange::await(int rank) {
  if (!has_card_of(rank)) {
    bootstrap_.watch_for_card(rank, [this, rank] {
      has_published_[static_cast<std::size_t>(rank)] = true;
      engine_.progress.lock().doorbell().ring();
    });
    engine_.progress.wait_until([&] { return has_card_of(rank); });
  }
  if (have_all_published_) await_all();
}

void CardExchange::await_all() {
  engine_.progress.wait_until([&] { return have_all_published_.load(); });
  if (is_finished_) return;
  bootstrap_.finish_publishing();
  is_finished_ = true;
}

}  // namespace troupe
