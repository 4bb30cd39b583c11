#include "slabs.h"

#include <algorithm>
#include <new>

#include "runtime/process.h"

namespace troupe::python {
namespace {

constexpr std::size_t leaf_alignment = 64;
constexpr std::size_t most_slab_bytes = 16 << 20;
constexpr std::size_t most_lone_bytes = 256;

std::size_t aligned_size(std::size_t bytes) {
  return (bytes + leaf_alignment - 1) / leaf_alignment * leaf_alignment;
}

std::shared_ptr<void> allocate_slab(std::size_t bytes) {
  if (std::shared_ptr<void> shared = allocate_shared_memory(bytes)) return shared;
  static constexpr std::align_val_t alignment{leaf_alignment};
  return {::operator new(bytes, alignment), [](void* slab) { ::operator delete(slab, alignment); }};
}

}  // namespace

std::shared_ptr<void> allocate_shared_memory(std::size_t bytes) {
  shm::Heap& heap = Process::get().engine.heap;
  // A fork must copy it all, and a program that keeps its results has not asked for that.
  constexpr std::size_t most_shared_bytes = 256 << 20;
  void* memory = heap.bytes_in_use() + bytes > most_shared_bytes ? nullptr : heap.allocate(bytes);
  if (memory == nullptr) return nullptr;
  return {memory, [&heap](void* block) { heap.release(block); }};
}

nb::object owner_of(std::shared_ptr<void> memory) {
  return nb::capsule(new std::shared_ptr<void>(std::move(memory)),
                     [](void* held) noexcept { delete static_cast<std::shared_ptr<void>*>(held); });
}

void Slabs::expect(std::size_t bytes) {
  if (bytes > most_lone_bytes) expected_bytes_ += aligned_size(bytes);
}

Slabs::Room Slabs::take(std::size_t bytes) {
  if (bytes <= most_lone_bytes) {
    std::shared_ptr<void> own = allocate_slab(bytes);
    return {own.get(), std::move(own)};
  }
  bytes = aligned_size(bytes);
  if (used_ + bytes > size_) {
    size_ = std::max(bytes, std::min(expected_bytes_, most_slab_bytes));
    slab_ = allocate_slab(size_);
    owner_.reset();
    used_ = 0;
  }
  expected_bytes_ -= std::min(bytes, expected_bytes_);
  return {static_cast<std::byte*>(slab_.get()) + std::exchange(used_, used_ + bytes), slab_};
}

nb::object Slabs::owner(const Room& room) {
  if (room.slab != slab_) return owner_of(room.slab);
  if (!owner_) owner_ = owner_of(slab_);
  return owner_;
}

}  // namespace troupe::python
