#include "bootstrap/card.h"

#include "base/archive.h"
#include "base/error.h"
#include "base/hash.h"
#include "base/text.h"

namespace troupe {
namespace {

constexpr std::string_view tag_of_any_version = "Trp";

// Programs pass cards around themselves, and UCX would follow a damaged address out of bounds.
std::string checksum_of(std::string_view bytes) {
  std::uint64_t sum = 0;
  for (const char byte : bytes) sum = hash_together(sum, static_cast<unsigned char>(byte));
  return to_bytes(sum);
}

std::optional<Card> read_after_tag(std::string_view bytes) {
  Card card;
  std::string_view rest = bytes;
  if (!archive::read(rest, card) ||
      rest != checksum_of(bytes.substr(0, bytes.size() - rest.size())))
    return std::nullopt;
  if (!card.cpus.empty() && (*card.cpus.begin() < 0 || *card.cpus.rbegin() >= most_cpus))
    return std::nullopt;
  return card;
}

}  // namespace

std::string Card::encode() const {
  const std::string bytes = to_bytes(*this);
  return std::string(protocol_tag) + bytes + checksum_of(bytes);
}

Card Card::decode(std::string_view bytes) {
  const std::string_view tag = bytes.substr(0, protocol_tag.size());
  if (tag != protocol_tag && tag != tag_of_any_version && tag.starts_with(tag_of_any_version)) {
    fail(ErrorClass::other,
         "a peer's card is from another version of Troupe (protocol {}, and this is {}); run the "
         "same version on every rank",
         printable(tag), protocol_tag);
  }
  std::optional<Card> card;
  if (tag == protocol_tag) card = read_after_tag(bytes.substr(tag.size()));
  if (!card) {
    fail(ErrorClass::other,
         "a peer's card is damaged, or is not a card; pass it on whole, and run the same version "
         "of Troupe on every rank");
  }
  // Data is never converted, and they differ in `long double` and in the sign of `char`.
  if (card->architecture != own_architecture) {
    fail(ErrorClass::other,
         "a peer's card is from {}, but this is {}; run every rank on the same architecture",
         printable(card->architecture), own_architecture);
  }
  return std::move(*card);
}

}  // namespace troupe
