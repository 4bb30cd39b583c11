#include "bootstrap/card.h"

#include <cstring>

#include "base/error.h"

namespace troupe {
namespace {

// Changes with anything that two processes must agree on: the card, the rings or the wire headers.
constexpr std::uint32_t protocol = 0x54727001;

// Followed by a bitmap of CPUs, and then the network address.
struct Head {
  std::uint32_t protocol;
  std::uint16_t has_membarrier;
  std::uint16_t bitmap_bytes;
  std::uint64_t identity;
  std::uint64_t secret;
  Place place;
};

}  // namespace

std::string Card::encode() const {
  std::string bitmap(cpus.empty() ? 0 : static_cast<std::size_t>(*cpus.rbegin() / 8 + 1), '\0');
  for (const int cpu : cpus) {
    char& bits = bitmap[static_cast<std::size_t>(cpu / 8)];
    bits = static_cast<char>(bits | (1 << (cpu % 8)));
  }
  const Head head{protocol, has_membarrier, static_cast<std::uint16_t>(bitmap.size()),
                  identity, secret,         place};
  return std::string(reinterpret_cast<const char*>(&head), sizeof head) + bitmap + network_address;
}

Card Card::decode(std::string_view bytes) {
  Head head{};
  if (bytes.size() >= sizeof head) std::memcpy(&head, bytes.data(), sizeof head);
  if (head.protocol != protocol || bytes.size() < sizeof head + head.bitmap_bytes) {
    fail(ErrorClass::other,
         "a peer's card is unreadable; run the same version of Troupe on every rank");
  }
  bytes.remove_prefix(sizeof head);
  Card card{.identity = head.identity,
            .secret = head.secret,
            .place = head.place,
            .has_membarrier = head.has_membarrier != 0,
            .network_address = std::string(bytes.substr(head.bitmap_bytes))};
  for (int cpu = 0; cpu < 8 * head.bitmap_bytes; ++cpu) {
    if ((bytes[static_cast<std::size_t>(cpu / 8)] & (1 << (cpu % 8))) != 0) card.cpus.insert(cpu);
  }
  return card;
}

}  // namespace troupe
