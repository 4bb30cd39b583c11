#include "runtime/bound_operation.h"

namespace troupe {
namespace {

// A copy of packed items, laid out as their type says.
class Unpacked {
 public:
  Unpacked(const Datatype& type, std::size_t count, const std::byte* packed) {
    const std::ptrdiff_t last = static_cast<std::ptrdiff_t>(count - 1) * type.extent();
    // A function may assign whole structs, padding and all. Rounding keeps the base aligned.
    const Bounds item{std::min(type.true_bounds().lower, type.bounds().lower),
                      std::max(type.true_bounds().upper, type.bounds().upper)};
    const std::ptrdiff_t lowest = (item.lower + std::min<std::ptrdiff_t>(last, 0)) &
                                  -std::ptrdiff_t{alignof(std::max_align_t)};
    memory_ = std::make_unique_for_overwrite<std::byte[]>(
        static_cast<std::size_t>(item.upper + std::max<std::ptrdiff_t>(last, 0) - lowest));
    base_ = displaced(memory_.get(), -lowest);
    items_ = type.view(base_, count);
    items_.write(0, {packed, items_.size()});
  }

  std::byte* base() const { return base_; }
  void pack(std::byte* packed) const { items_.read(0, {packed, items_.size()}); }

 private:
  std::unique_ptr<std::byte[]> memory_;
  std::byte* base_;
  Buffer items_;
};

}  // namespace

void BoundOperation::apply(const std::byte* left, const std::byte* right, std::byte* result,
                           std::size_t bytes) const {
  if (bytes == 0) return;
  const std::size_t count = bytes / type_->size();
  if (type_->is_dense() && result != left) {
    if (result != right) copy_bytes(result, right, bytes);
    return operation_->function(left, result, count, *type_);
  }
  const Unpacked in_out(*type_, count, right);
  if (type_->is_dense()) {
    operation_->function(left, in_out.base(), count, *type_);
  } else {
    operation_->function(Unpacked(*type_, count, left).base(), in_out.base(), count, *type_);
  }
  in_out.pack(result);
}

}  // namespace troupe
