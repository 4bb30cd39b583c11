#include "device/gpu.h"

#include <thread>
#include <utility>

#include "memory/reduce.h"

namespace troupe::device {
namespace {

constexpr std::size_t chunk_count = 16;
constexpr std::size_t scratch_bytes = 16 << 20;

// Only for our own copies, which wait for no other process.
void wait_for(const auto& copy) {
  while (!copy.is_done()) std::this_thread::yield();
}

Buffer chunk_at(const Buffer& whole, std::size_t offset) {
  return whole.clipped_slice(offset, StagingBuffer::chunk_bytes);
}

}  // namespace

Gpu::Gpu(Driver& driver, int ordinal)
    : driver_(driver),
      identity_(driver.list_gpus().at(static_cast<std::size_t>(ordinal)).identity),
      context_(driver.primary_context(ordinal)) {
  const Current cuda(*this);
  copy_stream_ = cuda->create_stream();
  nccl_stream_ = cuda->create_stream();
  std::byte* pinned = cuda->allocate_pinned(chunk_count * StagingBuffer::chunk_bytes);
  for (std::size_t chunk = 0; chunk < chunk_count; ++chunk)
    spare_chunks_.push_back(pinned + chunk * StagingBuffer::chunk_bytes);
  // A framework may have taken all of the GPU's memory, and host memory will do instead.
  if (std::byte* scratch = cuda->try_to_allocate(scratch_bytes))
    scratch_ = Arena({scratch, scratch_bytes});
}

void Gpu::start_copy(const Buffer& from, const Buffer& to, Stream stream) {
  if (!from.empty()) Current(*this)->start_copy({from.data()}, {to.data()}, 1, from.size(), stream);
}

void Gpu::order_after(Stream stream, Stream other) {
  const Event event(*this, other);
  Current(*this)->hold_until(stream, event.handle());
}

// Each chunk leaves the GPU while the CPU copies the one before.
void Gpu::Memory::pack(const Buffer& from, std::span<std::byte> packed) {
  StagingBuffer next = StagingBuffer::loading(chunk_at(from, 0));
  for (std::size_t offset = 0; offset < from.size(); offset += StagingBuffer::chunk_bytes) {
    const StagingBuffer staging = std::exchange(
        next, StagingBuffer::loading(chunk_at(from, offset + StagingBuffer::chunk_bytes)));
    wait_for(staging);
    copy_bytes(&packed[offset], staging.bytes().data(), staging.bytes().size());
  }
}

// Each chunk enters the GPU while the CPU copies the next, even if that is in the next call.
void Gpu::Memory::unpack(const Buffer& to, std::span<const std::byte> packed, bool is_last) {
  const auto leave_under_way = [&](std::size_t count) {
    for (; writes_.size() > count; writes_.pop_front()) wait_for(writes_.front());
  };
  for (std::size_t offset = 0; offset < to.size(); offset += StagingBuffer::chunk_bytes) {
    leave_under_way(2);
    StagingBuffer& staging = writes_.emplace_back(chunk_at(to, offset));
    copy_bytes(staging.bytes().data(), &packed[offset], staging.bytes().size());
    staging.start_storing();
  }
  if (is_last) leave_under_way(0);
}

void Gpu::Memory::copy(const Buffer& from, const Buffer& to) {
  gpu.start_copy(from, to, gpu.copy_stream_);
  wait_for(Event(gpu, gpu.copy_stream_));
}

void Gpu::Memory::reduce(const Reduction& reduction, const Buffer& left, const Buffer& right,
                         const Buffer& result) {
  reduce_staged(reduction, left, right, result);
}

}  // namespace troupe::device
