#include "data/type_signature.h"

#include <fmt/core.h>

#include "base/hash.h"

namespace troupe {
namespace {

constexpr std::uint64_t base = 0x9e3779b97f4a7c15;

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
  while (!are_alike(facts_of(Element{code_}), facts_of(scalar))) ++code_;
  number_ = ++code_;
}

TypeSignature TypeSignature::then(const TypeSignature& next) const {
  if (is_empty_ || next.is_empty_) return is_empty_ ? next : *this;
  TypeSignature both = *this;
  both.number_ = number_ * next.scale_ + next.number_;
  both.scale_ *= next.scale_;
  if (code_ == any_type || next.code_ == any_type) {
    both.code_ = any_type;
  } else if (is_mixed() || code_ != next.code_) {
    both.code_ =
        static_cast<TypeCode>(255 - hash_together(both.number_, 0) % (255 - element_count));
  }
  return both;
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
