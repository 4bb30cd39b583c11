#include "device/staging.h"

#include <limits>

#include "device/gpu.h"

namespace troupe::device {
namespace {

// CUDA copies rows that ascend, do not overlap, and are not too far apart.
bool are_rows(const Buffer::Runs& runs) {
  return runs.stride >= static_cast<std::ptrdiff_t>(runs.bytes) &&
         runs.stride <= std::numeric_limits<int>::max();
}

}  // namespace

Event::Event(Gpu& gpu, Stream stream) {
  const Gpu::Current cuda(gpu);
  if (gpu.spare_events_.empty()) gpu.spare_events_.push_back(cuda->create_event());
  event_ = {gpu.spare_events_.back(), {&gpu}};
  gpu.spare_events_.pop_back();
  cuda->record(handle(), stream);
}

bool Event::is_done() const {
  return !event_ || Gpu::Current(*event_.get_deleter().gpu)->has_happened(handle());
}

void Event::Recycle::operator()(EventHandle event) const { gpu->spare_events_.push_back(event); }

StagingBuffer::StagingBuffer(const Buffer& piece) : piece_(piece), bytes_(piece.bytes()) {
  if (piece.is_host_contiguous() || piece.empty()) return;
  const Gpu::Memory* memory = Gpu::Memory::of(piece);
  if (memory != nullptr && piece.size() <= chunk_bytes && !memory->gpu.spare_chunks_.empty()) {
    memory_ = {memory->gpu.spare_chunks_.back(), {&memory->gpu}};
    memory->gpu.spare_chunks_.pop_back();
  } else {
    // Waiting for a chunk would make this transfer depend on the peers of others.
    memory_ = {new std::byte[piece.size()], {nullptr}};
  }
  bytes_ = {memory_.get(), piece.size()};
}

void StagingBuffer::Release::operator()(std::byte* memory) const {
  if (lender != nullptr) return lender->spare_chunks_.push_back(memory);
  delete[] memory;
}

StagingBuffer StagingBuffer::loading(const Buffer& piece) {
  StagingBuffer staging(piece);
  staging.start_copy(true);
  return staging;
}

void StagingBuffer::start_storing() { start_copy(false); }

void StagingBuffer::start_copy(bool is_loading) {
  if (!memory_) return;
  const Gpu::Memory* memory = Gpu::Memory::of(piece_);
  if (memory == nullptr) return is_loading ? piece_.read(0, bytes_) : piece_.write(0, bytes_);

  Gpu& gpu = memory->gpu;
  const Gpu::Current cuda(gpu);
  std::byte* packed = bytes_.data();
  piece_.for_each_run([&](const Buffer::Runs& runs) {
    const std::size_t at_once = are_rows(runs) ? runs.count : 1;
    for (std::size_t run = 0; run < runs.count; run += at_once, packed += at_once * runs.bytes) {
      const Driver::Rows here{packed, runs.bytes};
      const Driver::Rows there{
          displaced(runs.first, static_cast<std::ptrdiff_t>(run) * runs.stride),
          static_cast<std::size_t>(runs.stride)};
      cuda->start_copy(is_loading ? there : here, is_loading ? here : there, at_once, runs.bytes,
                       gpu.copy_stream_);
    }
  });
  copied_ = Event(gpu, gpu.copy_stream_);
}

}  // namespace troupe::device
