#include "data/type_signature.h"

#include <fmt/core.h>

#include <limits>

#include "base/hash.h"

namespace troupe {
namespace {

// Modulo a power of two, long and regular sequences would collide whatever the base.
constexpr std::uint64_t prime = (std::uint64_t{1} << 61) - 1;
constexpr std::uint64_t base = 0x9e3779b97f4a7c15 % prime;

std::uint64_t times(std::uint64_t one, std::uint64_t other) {
  const __uint128_t product = __uint128_t{one} * other;
  return static_cast<std::uint64_t>((product >> 61) + (product & prime)) % prime;
}

// By Fermat's little theorem.
std::uint64_t inverse_of(std::uint64_t number) {
  std::uint64_t inverse = 1;
  for (std::uint64_t power = prime - 2; power > 0; power /= 2, number = times(number, number)) {
    if (power % 2 == 1) inverse = times(inverse, number);
  }
  return inverse;
}

bool are_alike(const ElementFacts& one, const ElementFacts& other) {
  return one.representation == other.representation && one.bytes == other.bytes;
}

}  // namespace

TypeSignature::TypeSignature(Element scalar) : scale_(base), is_empty_(false) {
  using enum Element;
  for (const Element raw : {byte, packed, c_char, c_unsigned_char, character}) {
    if (scalar == raw) return;
  }
  // No number should go by the name of a character.
  code_ = static_cast<TypeCode>(scalar == wide_character ? wide_character : c_short);
  while (!are_alike(facts_of(static_cast<Element>(code_)), facts_of(scalar))) ++code_;
  number_ = ++code_;
}

TypeSignature TypeSignature::then(const TypeSignature& next) const {
  if (is_empty_ || next.is_empty_) return is_empty_ ? next : *this;
  TypeSignature both = *this;
  both.number_ = (times(number_, next.scale_) + next.number_) % prime;
  both.scale_ = times(scale_, next.scale_);
  if (code_ == any_type || next.code_ == any_type) {
    both.code_ = any_type;
  } else if (code_ != next.code_) {
    both.code_ = mixed;
  }
  return both;
}

// Repeating a sequence multiplies its number and its scale less one by the same geometric sum, so
// their quotient stays the same.
TypeCode TypeSignature::code() const {
  if (code_ != mixed) return code_;
  const std::uint64_t quotient = times(number_, inverse_of(scale_ - 1));
  return mixed + static_cast<TypeCode>(hash_together(quotient, 0) %
                                       (std::numeric_limits<TypeCode>::max() - mixed));
}

TypeSignature TypeSignature::repeated(std::size_t count) const {
  TypeSignature all;
  for (TypeSignature run = *this; count > 0; count /= 2, run = run.then(run)) {
    if (count % 2 == 1) all = all.then(run);
  }
  return all;
}

std::string describe_data(std::optional<std::uint64_t> bytes, TypeCode code,
                          std::optional<Element> element) {
  if (!element && code != any_type && code <= element_count)
    element = static_cast<Element>(code - 1);
  if (element && !bytes) return std::string(facts_of(*element).name);
  if (element && *bytes % facts_of(*element).bytes == 0)
    return fmt::format("{} x {}", *bytes / facts_of(*element).bytes, facts_of(*element).name);
  const std::string mixed = fmt::format("mixed types (signature {})", code);
  if (!bytes) return code > element_count ? mixed : "";
  return fmt::format("{} bytes{}", *bytes, code > element_count ? " of " + mixed : "");
}

}  // namespace troupe
