#pragma once

#include <atomic>
#include <string>
#include <vector>

#include "bootstrap/bootstrap.h"
#include "engine/engine.h"

namespace troupe {

// The exchange of cards through a launcher. Publishing waits for nobody, so that opening a session
// is local; a rank then waits only for the cards that it needs. The launcher's threads write to
// this object, so it must last as long as the bootstrap.
class CardExchange {
 public:
  CardExchange(Engine& engine, Bootstrap& bootstrap, const std::string& own_card);

  // Whether that rank's card is known to be there, so that looking it up will not wait for it.
  bool has_card_of(int rank) const {
    return have_all_published_ || has_published_[static_cast<std::size_t>(rank)];
  }

  // These two advance the engine, and wait as long as it takes.
  void await(int rank);
  void await_all();

 private:
  Engine& engine_;
  Bootstrap& bootstrap_;
  std::vector<std::atomic<bool>> has_published_;
  std::atomic<bool> have_all_published_ = false;
  bool is_finished_ = false;
};

}  // namespace troupe
