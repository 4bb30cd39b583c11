#include "data/datatype.h"

namespace troupe {

Datatype::Datatype(Element element) : size_(facts_of(element).bytes), element_(element) {
  const ElementFacts& facts = facts_of(element);
  auto layout = std::make_shared<Layout>();
  if (facts.is_pair()) {
    // As in a C struct, the larger member sets the place of the second and the size of the whole.
    const std::size_t value = facts_of(facts.value).bytes;
    const std::size_t location = facts_of(facts.location).bytes;
    const auto larger = static_cast<std::ptrdiff_t>(std::max(value, location));
    layout->append_run(0, value);
    layout->append_run(larger, location);
    extent_ = 2 * larger;
  } else {
    layout->append_run(0, size_);
    extent_ = static_cast<std::ptrdiff_t>(size_);
  }
  is_dense_ = extent_ == static_cast<std::ptrdiff_t>(size_);
  layout_ = std::move(layout);
}

}  // namespace troupe
