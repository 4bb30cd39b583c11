#include "transport/shm/heap.h"

#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <bit>
#include <cerrno>
#include <cstring>
#include <tuple>

#include "base/error.h"
#include "transport/shm/ring.h"

namespace troupe::shm {
namespace {

// Each is a mapping, and the kernel allows a process 65,530 of those.
constexpr std::size_t most_blocks = 4096;
constexpr std::size_t most_spare_bytes = 256 << 20;
constexpr std::size_t most_spares = 64;
constexpr int read_and_write = PROT_READ | PROT_WRITE;

std::size_t page_bytes() { return static_cast<std::size_t>(sysconf(_SC_PAGESIZE)); }

}  // namespace

Heap::~Heap() {
  for (const Block& block : spares_) munmap(block.address, block.bytes);
}

void Heap::open() {
  if (memory_) return;
  rlimit file_size{};
  getrlimit(RLIMIT_FSIZE, &file_size);
  capacity_ = std::min<std::size_t>(
      static_cast<std::size_t>(sysconf(_SC_PHYS_PAGES)) * page_bytes(), file_size.rlim_cur);
  memory_ = create_memory("troupe-heap", capacity_);
}

const Descriptor& Heap::memory() {
  const std::scoped_lock lock(mutex_);
  open();
  return memory_;
}

void* Heap::allocate(std::size_t bytes) try {
  if (bytes < fewest_bytes) return nullptr;
  const std::scoped_lock lock(mutex_);
  open();
  if (bytes > capacity_ || in_use_.size() >= most_blocks) return nullptr;
  bytes = (bytes + page_bytes() - 1) / page_bytes() * page_bytes();

  const auto spare = std::ranges::find_if(spares_, [&](const Block& block) {
    return block.bytes >= bytes && block.bytes <= bytes + bytes / 4;
  });
  if (spare != spares_.end()) {
    const Block& block = in_use_[spare->address] = *spare;
    spare_bytes_ -= block.bytes;
    bytes_in_use_ += block.bytes;
    spares_.erase(spare);
    return block.address;
  }

  const std::uint64_t offset = find_gap(bytes);
  if (offset == nowhere) return nullptr;
  void* address =
      mmap(nullptr, bytes, read_and_write, MAP_SHARED, memory_.get(), static_cast<off_t>(offset));
  if (address == MAP_FAILED) return nullptr;
  taken_[offset] = bytes;
  bytes_in_use_ += bytes;
  in_use_[static_cast<std::byte*>(address)] = {static_cast<std::byte*>(address), bytes, offset};
  return address;
} catch (const Error&) {
  return nullptr;
}

// The lowest, so that peers need map little.
std::uint64_t Heap::find_gap(std::size_t bytes) const {
  std::uint64_t start = 0;
  for (const auto& [offset, size] : taken_) {
    if (offset - start >= bytes) break;
    start = offset + size;
  }
  return start + bytes <= capacity_ ? start : nowhere;
}

bool Heap::release(void* address) {
  const std::scoped_lock lock(mutex_);
  const auto entry = in_use_.extract(static_cast<std::byte*>(address));
  if (!entry) return false;
  const Block& block = entry.mapped();
  bytes_in_use_ -= block.bytes;
  if (block.offset == nowhere || block.bytes > most_spare_bytes) {
    destroy(block);
    return true;
  }
  spares_.push_front(block);
  spare_bytes_ += block.bytes;
  for (; spare_bytes_ > most_spare_bytes || spares_.size() > most_spares; spares_.pop_back()) {
    spare_bytes_ -= spares_.back().bytes;
    destroy(spares_.back());
  }
  return true;
}

void Heap::destroy(const Block& block) {
  madvise(block.address, block.bytes, MADV_REMOVE);
  munmap(block.address, block.bytes);
  taken_.erase(block.offset);
}

std::uint64_t Heap::offset_of(std::span<const std::byte> bytes) {
  if (bytes.size() < fewest_bytes) return nowhere;
  const std::scoped_lock lock(mutex_);
  const auto next = in_use_.upper_bound(bytes.data());
  if (next == in_use_.begin()) return nowhere;
  const Block& block = std::prev(next)->second;
  const auto start = static_cast<std::size_t>(bytes.data() - block.address);
  const bool is_within = block.offset != nowhere && start + bytes.size() <= block.bytes;
  return is_within ? block.offset + start : nowhere;
}

void Heap::retire_blocks_in_use() {
  const std::scoped_lock lock(mutex_);
  for (auto& [address, block] : in_use_) block.offset = nowhere;
}

// The copies are made beforehand, since the parent may write to a block as soon as it resumes.
void Heap::prepare_to_fork() {
  mutex_.lock();
  for (auto& [address, block] : in_use_) {
    block.copy = mmap(nullptr, block.bytes, read_and_write, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (block.copy != MAP_FAILED) fill_copy(block);
  }
}

// Reading a page that was never touched would take memory for it, so the file's holes are skipped.
void Heap::fill_copy(const Block& block) const {
  auto* copy = static_cast<std::byte*>(block.copy);
  if (block.offset == nowhere) return void(std::memcpy(copy, block.address, block.bytes));
  const auto start = static_cast<off_t>(block.offset);
  const off_t end = start + static_cast<off_t>(block.bytes);
  for (off_t at = start; at < end;) {
    const off_t data = lseek(memory_.get(), at, SEEK_DATA);
    if (data >= end || (data < 0 && errno == ENXIO)) return;  // The rest is a hole.
    const off_t hole = data < at ? -1 : lseek(memory_.get(), data, SEEK_HOLE);
    if (hole <= data) return copy_pages_in_use(block, static_cast<std::size_t>(at - start));
    at = std::min(hole, end);
    std::memcpy(copy + (data - start), block.address + (data - start),
                static_cast<std::size_t>(at - data));
  }
}

// For a kernel that will not say where the holes are. Reading the file does not fill them.
void Heap::copy_pages_in_use(const Block& block, std::size_t from) const {
  static constexpr std::array<std::byte, 4096> zeros{};
  std::array<std::byte, zeros.size()> page{};
  for (std::size_t at = from; at < block.bytes; at += page.size()) {
    const ssize_t count =
        pread(memory_.get(), page.data(), page.size(), static_cast<off_t>(block.offset + at));
    if (count != std::ssize(page) || std::memcmp(page.data(), zeros.data(), page.size()) != 0)
      std::memcpy(static_cast<std::byte*>(block.copy) + at, block.address + at, page.size());
  }
}

void Heap::resume_in_parent() {
  for (const auto& [address, block] : in_use_) {
    if (block.copy != MAP_FAILED) munmap(block.copy, block.bytes);
  }
  mutex_.unlock();
}

void Heap::resume_in_child() {
  for (auto& [address, block] : in_use_) {
    block.offset = nowhere;
    // UCX replaces mremap with one that drops the last argument. And with no memory for a copy, a
    // fault is better than a write to the parent's.
    if (block.copy == MAP_FAILED || syscall(SYS_mremap, block.copy, block.bytes, block.bytes,
                                            MREMAP_MAYMOVE | MREMAP_FIXED, block.address) == -1) {
      std::ignore = mmap(block.address, block.bytes, PROT_NONE,
                         MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED, -1, 0);
    }
  }
  for (const Block& block : spares_) munmap(block.address, block.bytes);
  spares_.clear();
  spare_bytes_ = 0;
  taken_.clear();
  memory_ = {};
  mutex_.unlock();
}

HeapView::HeapView(const Descriptor& memory)
    : mapping_(static_cast<std::byte*>(map_memory(memory, page_bytes())), Unmap{page_bytes()}) {}

// Growing a mapping needs no descriptor, so none is kept.
bool HeapView::reach(std::uint64_t end) {
  const std::size_t mapped = mapping_.get_deleter().bytes;
  if (end <= mapped) return true;
  void* address = mremap(mapping_.get(), mapped, std::bit_ceil(end), MREMAP_MAYMOVE);
  if (address == MAP_FAILED) return false;
  static_cast<void>(mapping_.release());  // NOLINT(bugprone-unused-return-value): it has moved.
  mapping_ = {static_cast<std::byte*>(address), Unmap{std::bit_ceil(end)}};
  return true;
}

}  // namespace troupe::shm
