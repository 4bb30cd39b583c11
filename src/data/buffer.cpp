#include "data/buffer.h"

#include <cstdlib>
#include <cstring>
#include <memory>

#include "data/layout.h"
#include "memory/device_memory.h"

namespace troupe {
namespace {

// Copies `count` runs, each side with a stride of its own. With a constant `run_bytes` the compiler
// turns each memcpy into one move.
void copy_runs(std::byte* to, std::ptrdiff_t to_stride, const std::byte* from,
               std::ptrdiff_t from_stride, std::size_t count, std::size_t run_bytes) {
  // Its own copies of the addresses, which the compiler can see that no store changes.
  auto each_run = [=](auto copy_run) mutable {
#pragma GCC unroll 8
    for (std::size_t run = 0; run < count; ++run) {
      copy_run(to, from);
      to = displaced(to, to_stride);
      from = displaced(from, from_stride);
    }
  };
  switch (run_bytes) {
    case 1:
      return each_run([](auto* target, auto* source) { *target = *source; });
    case 4:
      return each_run([](auto* target, auto* source) { std::memcpy(target, source, 4); });
    case 8:
      return each_run([](auto* target, auto* source) { std::memcpy(target, source, 8); });
    case 16:
      return each_run([](auto* target, auto* source) { std::memcpy(target, source, 16); });
    case 32:
      return each_run([](auto* target, auto* source) { std::memcpy(target, source, 32); });
    case 64:
      return each_run([](auto* target, auto* source) { std::memcpy(target, source, 64); });
    default:
      return each_run([=](auto* target, auto* source) { copy_bytes(target, source, run_bytes); });
  }
}

// Whether items are better copied a member at a time: many records of a few runs each. They must
// not overlap each other, or the order of the copies would show.
bool are_many_records(const Layout& layout, std::ptrdiff_t stride, std::size_t count) {
  constexpr std::size_t fewest_items = 8;
  constexpr std::size_t most_members = 32;
  constexpr std::ptrdiff_t widest_stride = 1024;
  if (count < fewest_items || layout.pieces().size() > most_members ||
      std::abs(stride) > widest_stride)
    return false;
  std::ptrdiff_t lower = layout.pieces().front().displacement;
  std::ptrdiff_t upper = lower;
  for (const Layout::Piece& member : layout.pieces()) {
    if (member.inner || member.count > most_members) return false;
    const std::ptrdiff_t last =
        member.displacement + static_cast<std::ptrdiff_t>(member.count - 1) * member.stride;
    lower = std::min({lower, member.displacement, last});
    upper = std::max(upper, std::max(member.displacement, last) +
                                static_cast<std::ptrdiff_t>(member.item_bytes));
  }
  return upper - lower <= std::abs(stride);
}

// A visitor for Layout::walk, which packs or unpacks.
template <bool is_packing>
class Packer {
 public:
  Packer(std::byte* base, const std::byte* packed) : base_(base), next_(displaced(packed, 0)) {}

  void operator()(std::ptrdiff_t at, std::size_t count, std::ptrdiff_t stride, std::size_t bytes) {
    const std::size_t done = copy_with_vectors(displaced(base_, at), stride, count, bytes);
    at += static_cast<std::ptrdiff_t>(done) * stride;
    copy(next_ + done * bytes, bytes, at, stride, count - done, bytes);
    next_ += count * bytes;
  }

  // Copies one member of a batch of records, and then the next member, so that each loop has runs
  // of one size. A batch stays in the first cache.
  bool take_items(const Layout& layout, std::ptrdiff_t at, std::ptrdiff_t stride,
                  std::size_t count) {
    if (!are_many_records(layout, stride, count)) return false;
    const auto most_in_batch = static_cast<std::size_t>(8192 / std::abs(stride));
    while (count > 0) {
      const std::size_t batch = std::min(count, most_in_batch);
      for (const Layout::Piece& member : layout.pieces()) {
        for (std::size_t run = 0; run < member.count; ++run) {
          copy(next_ + member.packed_offset + run * member.item_bytes, layout.bytes(),
               at + member.displacement + static_cast<std::ptrdiff_t>(run) * member.stride, stride,
               batch, member.item_bytes);
        }
      }
      next_ += batch * layout.bytes();
      at += static_cast<std::ptrdiff_t>(batch) * stride;
      count -= batch;
    }
    return true;
  }

 private:
  // Returns how many of the runs it has done.
  std::size_t copy_with_vectors(std::byte* first, std::ptrdiff_t stride, std::size_t count,
                                std::size_t bytes) const {
    constexpr std::size_t fewest_runs = 128;  // Fewer would not repay the setting up.
    if (count < fewest_runs) return 0;
    const VectorKernels& kernels = usable_vector_kernels().front();
    if (kernels.pack == nullptr) return 0;
    return is_packing ? kernels.pack(next_, first, count, stride, bytes)
                      : kernels.unpack(first, next_, count, stride, bytes);
  }

  void copy(std::byte* packed, std::size_t packed_stride, std::ptrdiff_t at, std::ptrdiff_t stride,
            std::size_t count, std::size_t bytes) const {
    const auto step = static_cast<std::ptrdiff_t>(packed_stride);
    if constexpr (is_packing) {
      copy_runs(packed, step, displaced(base_, at), stride, count, bytes);
    } else {
      copy_runs(displaced(base_, at), stride, packed, step, count, bytes);
    }
  }

  std::byte* base_;
  std::byte* next_;
};

}  // namespace

Buffer::Buffer(const void* base, std::size_t count, std::ptrdiff_t stride, const Layout& layout)
    : Buffer(base, count * layout.bytes()) {
  if (size_ == 0) return;
  const Layout::Piece& first = layout.pieces().front();
  const bool items_abut = count == 1 || stride == static_cast<std::ptrdiff_t>(layout.bytes());
  if (layout.pieces().size() == 1 && first.is_one_run() && items_abut) {
    base_ = displaced(base, first.displacement);
  } else {
    layout_ = &layout;
    stride_ = stride;
  }
}

void Buffer::for_each_run(const std::function<void(const Runs&)>& visit) const {
  auto pass_on = [&](std::ptrdiff_t at, std::size_t count, std::ptrdiff_t stride,
                     std::size_t bytes) {
    if (count > 0 && bytes > 0) visit({displaced(base_, at), count, stride, bytes});
  };
  if (is_contiguous()) return pass_on(0, 1, 0, size_);
  layout_->walk(0, stride_, skipped_, size_, pass_on);
}

void Buffer::read_indirectly(std::size_t offset, std::span<std::byte> packed) const {
  if (device_ != nullptr) return device_->pack(slice(offset, packed.size()), packed);
  Packer<true> pack(base_, packed.data());
  layout_->walk(0, stride_, skipped_ + offset, packed.size(), pack);
}

void Buffer::write_indirectly(std::size_t offset, std::span<const std::byte> packed) const {
  if (device_ != nullptr)
    return device_->unpack(slice(offset, packed.size()), packed, offset + packed.size() == size_);
  Packer<false> unpack(base_, packed.data());
  layout_->walk(0, stride_, skipped_ + offset, packed.size(), unpack);
}

void copy(const Buffer& from, const Buffer& to) {
  if (from == to || from.empty()) return;
  if (from.is_host_contiguous() && to.is_host_contiguous())
    return copy_bytes(to.data(), from.data(), from.size());
  const Buffer target = to.slice(0, from.size());
  if (from.is_host_contiguous()) return target.write(0, from.bytes());
  if (to.is_host_contiguous()) return from.read(0, target.bytes());
  if (from.is_contiguous() && to.is_contiguous()) return from.device_memory()->copy(from, target);

  // Small enough to stay in the first cache, unless each piece costs a trip to a device.
  const bool is_on_device = from.device_memory() != nullptr || to.device_memory() != nullptr;
  const std::size_t step = std::min<std::size_t>(is_on_device ? 4 << 20 : 8192, from.size());
  const auto bounce = std::make_unique_for_overwrite<std::byte[]>(step);
  for (std::size_t offset = 0; offset < from.size(); offset += step) {
    const std::span part(bounce.get(), std::min(step, from.size() - offset));
    from.read(offset, part);
    target.write(offset, part);
  }
}

}  // namespace troupe
