#include "base/archive.h"
#include "base/error.h"
#include "bootstrap/card.h"
#include "fuzz/targets.h"

namespace troupe::fuzz {
namespace {

void try_card(std::string_view bytes) try {
  const Card card = Card::decode(bytes);
  require(Card::decode(card.encode()).encode() == card.encode());
  for (const int cpu : card.cpus) require(cpu >= 0 && cpu < most_cpus);
} catch (const Error& error) {
  require(std::string_view(error.what()).starts_with("a peer's card"));
}

void decode_cards(std::string_view bytes) {
  try_card(bytes);
  // No mutation keeps the checksum right, so the fields are also tried with a fresh one.
  if (const std::optional<Card> fields = from_bytes<Card>(bytes)) try_card(fields->encode());
}

std::vector<std::string> seeds_of_cards() {
  const Card card{.identity = 1,
                  .secret = 2,
                  .has_membarrier = true,
                  .cpus = {0, 1, 300},
                  .network_address = "address",
                  .description = "process 12 on a",
                  .detector_addresses = {"127.0.0.1 1", "::1 2"}};
  return {card.encode(), to_bytes(card), to_bytes(Card())};
}

}  // namespace

const Target cards{decode_cards, seeds_of_cards};

}  // namespace troupe::fuzz
