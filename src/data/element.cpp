#include "data/element.h"

#include <array>

namespace troupe {
namespace {

#define TROUPE_SCALAR(name, mpi_name, representation, bytes) \
  ElementFacts{#mpi_name, Representation::representation, bytes},
constexpr std::array scalars{TROUPE_SCALAR_ELEMENTS(TROUPE_SCALAR)};

constexpr ElementFacts pair_of(std::string_view name, Element value, Element location) {
  const std::size_t bytes = scalars.at(static_cast<std::size_t>(value)).bytes +
                            scalars.at(static_cast<std::size_t>(location)).bytes;
  return {name, Representation::pair, bytes, value, location};
}

#define TROUPE_PAIR(name, mpi_name, value, location) \
  pair_of(#mpi_name, Element::value, Element::location),
constexpr std::array element_facts{TROUPE_SCALAR_ELEMENTS(TROUPE_SCALAR)
                                       TROUPE_PAIR_ELEMENTS(TROUPE_PAIR)};
static_assert(element_facts.size() == element_count);

}  // namespace

const ElementFacts& facts_of(Element element) {
  return element_facts[static_cast<std::size_t>(element)];
}

}  // namespace troupe
