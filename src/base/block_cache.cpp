#include "base/block_cache.h"

#include <algorithm>
#include <bit>
#include <new>

namespace troupe {
namespace {

bool is_worth_caching([[maybe_unused]] std::size_t bytes) {
#ifdef __SANITIZE_ADDRESS__
  return false;  // Reuse would hide use after free.
#else
  // The C library reuses smaller blocks itself, and larger ones would crowd out the rest.
  return bytes >= 64 << 10 && bytes <= BlockCache::most_bytes / 3;
#endif
}

// Four sizes between each two powers of two, so that similar requests share blocks.
std::size_t size_class_of(std::size_t bytes) {
  const std::size_t step = std::bit_floor(bytes) / 4;
  return (bytes + step - 1) / step * step;
}

}  // namespace

BlockCache::~BlockCache() {
  for (const Block& block : cached_) ::operator delete(block.address);
}

void* BlockCache::allocate(std::size_t bytes) {
  if (!is_worth_caching(bytes)) return ::operator new(bytes);
  bytes = size_class_of(bytes);
  // The newest is the most likely to be in the CPU's cache.
  const auto found = std::ranges::find(cached_.rbegin(), cached_.rend(), bytes, &Block::bytes);
  void* address = nullptr;
  if (found == cached_.rend()) {
    address = ::operator new(bytes);
  } else {
    address = found->address;
    cached_.erase(std::next(found).base());
    cached_bytes_ -= bytes;
  }
  used_bytes_ += bytes;
  trim();
  return address;
}

void BlockCache::release(void* block, std::size_t bytes) {
  if (!is_worth_caching(bytes)) return ::operator delete(block);
  bytes = size_class_of(bytes);
  cached_.push_back({block, bytes});
  used_bytes_ -= bytes;
  cached_bytes_ += bytes;
  trim();
}

void BlockCache::trim() {
  while (!cached_.empty() && cached_bytes_ + used_bytes_ > most_bytes) {
    ::operator delete(cached_.front().address);
    cached_bytes_ -= cached_.front().bytes;
    cached_.erase(cached_.begin());
  }
}

}  // namespace troupe
