#include "bootstrap/card.h"

#include "base/archive.h"
#include "base/error.h"

namespace troupe {
namespace {

// Changes with anything that two processes must agree on: the card, the rings or the wire headers.
constexpr std::string_view protocol = "Trp4";

}  // namespace

std::string Card::encode() const { return std::string(protocol) + to_bytes(*this); }

Card Card::decode(std::string_view bytes) {
  std::optional<Card> card;
  if (bytes.starts_with(protocol)) card = from_bytes<Card>(bytes.substr(protocol.size()));
  if (!card) {
    fail(ErrorClass::other,
         "a peer's card is unreadable; run the same version of Troupe on every rank");
  }
  return std::move(*card);
}

}  // namespace troupe
