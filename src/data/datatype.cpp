#include "data/datatype.h"

#include "base/error.h"

namespace troupe {
namespace {

[[noreturn]] void refuse_overflow(std::ptrdiff_t left, char operation, std::ptrdiff_t right) {
  fail(ErrorClass::value_too_large,
       "a size or displacement would be {} {} {} bytes, but must fit in 63 bits", left, operation,
       right);
}

Bounds sum(Bounds left, Bounds right) {
  return {checked_sum(left.lower, right.lower), checked_sum(left.upper, right.upper)};
}

}  // namespace

std::ptrdiff_t checked_product(std::ptrdiff_t left, std::ptrdiff_t right) {
  std::ptrdiff_t result = 0;
  if (__builtin_mul_overflow(left, right, &result)) refuse_overflow(left, '*', right);
  return result;
}

std::ptrdiff_t checked_sum(std::ptrdiff_t left, std::ptrdiff_t right) {
  std::ptrdiff_t result = 0;
  if (__builtin_add_overflow(left, right, &result)) refuse_overflow(left, '+', right);
  return result;
}

Datatype::Datatype(Element element) {
  const ElementFacts& facts = facts_of(element);
  if (facts.is_pair()) {
    const Datatype value(facts.value);
    const Datatype location(facts.location);
    *this = Builder()
                .add(0, 1, value)
                .add(std::max(value.extent(), location.extent()), 1, location)
                .build_struct();
  } else {
    auto layout = std::make_shared<Layout>();
    layout->append_run(0, facts.bytes);
    layout_ = std::move(layout);
    size_ = facts.bytes;
    bounds_ = true_bounds_ = {0, static_cast<std::ptrdiff_t>(size_)};
    alignment_ = facts.is_complex() ? size_ / 2 : size_;
    scalar_count_ = 1;
    signature_ = TypeSignature(element);
    code_ = signature_.code();
    is_dense_ = true;
  }
  element_ = element;
}

Datatype Datatype::resized(std::ptrdiff_t lower_bound, std::ptrdiff_t extent) const {
  Datatype type = *this;
  type.bounds_ = {lower_bound, checked_sum(lower_bound, extent)};
  type.is_resized_ = true;
  type.find_density();
  return type;
}

void Datatype::find_density() {
  const auto& pieces = layout_->pieces();
  is_dense_ = pieces.size() == 1 && pieces[0].is_one_run() && pieces[0].displacement == 0 &&
              extent() == static_cast<std::ptrdiff_t>(size_);
}

void Datatype::for_each_run(std::size_t count,
                            const std::function<void(Element, std::size_t)>& visit) const {
  if (element_ && !facts_of(*element_).is_pair()) return visit(*element_, count * scalar_count_);
  for (std::size_t item = 0; item < count && size_ > 0; ++item) {
    for (const Part& part : *parts_) part.type.for_each_run(part.count, visit);
  }
}

std::optional<std::size_t> Datatype::scalars_in(std::size_t bytes) const {
  if (bytes == 0) return 0;
  if (size_ == 0 || (!parts_ && bytes % size_ != 0)) return std::nullopt;
  std::size_t scalars = bytes / size_ * scalar_count_;
  std::size_t rest = bytes % size_;
  for (std::size_t index = 0; rest > 0; ++index) {
    const Part& part = (*parts_)[index];
    const std::size_t taken = std::min(rest, part.count * part.type.size_);
    const std::optional<std::size_t> more = part.type.scalars_in(taken);
    if (!more) return std::nullopt;
    scalars += *more;
    rest -= taken;
  }
  return scalars;
}

TypeSignature Datatype::signature_in(std::size_t bytes) const {
  if (size_ == 0) return {};
  if (!parts_) return signature_.repeated((bytes + size_ - 1) / size_);
  TypeSignature signature = signature_.repeated(bytes / size_);
  std::size_t rest = bytes % size_;
  for (std::size_t index = 0; rest > 0; ++index) {
    const Part& part = (*parts_)[index];
    const std::size_t taken = std::min(rest, part.count * part.type.size_);
    signature = signature.then(part.type.signature_in(taken));
    rest -= taken;
  }
  return signature;
}

std::size_t Datatype::bytes_in(std::size_t scalars) const {
  if (size_ == 0) return 0;
  std::size_t bytes = scalars / scalar_count_ * size_;
  std::size_t rest = scalars % scalar_count_;
  for (std::size_t index = 0; rest > 0; ++index) {
    const Part& part = (*parts_)[index];
    const std::size_t taken = std::min(rest, part.count * part.type.scalar_count_);
    bytes += part.type.bytes_in(taken);
    rest -= taken;
  }
  return bytes;
}

Datatype::Builder& Datatype::Builder::add(std::ptrdiff_t displacement, std::size_t count,
                                          std::ptrdiff_t stride, const Datatype& type) {
  if (count == 0) return *this;
  const auto items = static_cast<std::ptrdiff_t>(count);
  const std::ptrdiff_t last = checked_sum(displacement, checked_product(items - 1, stride));
  widen_bounds({std::min(displacement, last), std::max(displacement, last)}, type);
  if (type.size_ == 0) return *this;

  made_.element_ =
      made_.size_ == 0 || made_.element_ == type.element_ ? type.element_ : std::nullopt;
  const std::ptrdiff_t bytes = checked_product(items, static_cast<std::ptrdiff_t>(type.size_));
  made_.size_ =
      static_cast<std::size_t>(checked_sum(static_cast<std::ptrdiff_t>(made_.size_), bytes));
  made_.signature_ = made_.signature_.then(type.signature_.repeated(count));
  made_.scalar_count_ += count * type.scalar_count_;
  made_.alignment_ = std::max(made_.alignment_, type.alignment_);
  layout_.append(displacement, count, stride, type.layout_);
  if (!parts_.empty() && parts_.back().type.layout_ == type.layout_) {
    parts_.back().count += count;
  } else {
    parts_.push_back({count, type});
  }
  return *this;
}

// `span` holds the lowest and the highest displacement of an item.
void Datatype::Builder::widen_bounds(Bounds span, const Datatype& type) {
  const bool has_data = made_.size_ > 0;
  if (type.size_ > 0) {
    const Bounds data = sum(span, type.true_bounds_);
    made_.true_bounds_ = has_data ? hull(made_.true_bounds_, data) : data;
  }
  if (!type.is_resized_ && (type.size_ == 0 || made_.is_resized_)) return;
  const bool replaces = !made_.is_resized_ && (type.is_resized_ || !has_data);
  made_.bounds_ = replaces ? sum(span, type.bounds_) : hull(made_.bounds_, sum(span, type.bounds_));
  made_.is_resized_ = type.is_resized_;
}

Datatype Datatype::Builder::build() {
  made_.layout_ = std::make_shared<const Layout>(std::move(layout_));
  made_.parts_ = std::make_shared<const Parts>(std::move(parts_));
  made_.code_ = made_.signature_.code();
  made_.find_density();
  return std::move(made_);
}

Datatype Datatype::Builder::build_struct() {
  const auto alignment = static_cast<std::ptrdiff_t>(made_.alignment_);
  if (!made_.is_resized_)
    made_.bounds_.upper += (alignment - made_.extent() % alignment) % alignment;
  return build();
}

}  // namespace troupe
