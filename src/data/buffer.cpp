#include "data/buffer.h"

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
    default:
      return each_run([=](auto* target, auto* source) { copy_bytes(target, source, run_bytes); });
  }
}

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
  std::byte* next = packed.data();
  auto pack = [&](std::ptrdiff_t at, std::size_t count, std::ptrdiff_t stride, std::size_t bytes) {
    copy_runs(next, static_cast<std::ptrdiff_t>(bytes), displaced(base_, at), stride, count, bytes);
    next += count * bytes;
  };
  layout_->walk(0, stride_, skipped_ + offset, packed.size(), pack);
}

void Buffer::write_indirectly(std::size_t offset, std::span<const std::byte> packed) const {
  if (device_ != nullptr)
    return device_->unpack(slice(offset, packed.size()), packed, offset + packed.size() == size_);
  const std::byte* next = packed.data();
  auto unpack = [&](std::ptrdiff_t at, std::size_t count, std::ptrdiff_t stride,
                    std::size_t bytes) {
    copy_runs(displaced(base_, at), stride, next, static_cast<std::ptrdiff_t>(bytes), count, bytes);
    next += count * bytes;
  };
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
