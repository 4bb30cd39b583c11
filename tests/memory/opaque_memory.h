#pragma once

#include <gtest/gtest.h>

#include "memory/reduce.h"

namespace troupe::testing {

// A kind of memory that has its own kernels, and that the CPU cannot touch. Its addresses are those
// of host memory with a high bit set, so any direct access crashes.
class OpaqueMemory final : public DeviceMemory {
 public:
  ~OpaqueMemory() { EXPECT_EQ(live_blocks, 0); }

  // The same bytes, as this kind of memory.
  Buffer hide(const Buffer& host) { return Buffer(flip(host.data()), host.size()).in(this); }

  std::byte* allocate(std::size_t bytes) override {
    if (is_full) return nullptr;
    ++live_blocks;
    return flip(new std::byte[bytes]);
  }
  void release(std::span<std::byte> block) noexcept override {
    --live_blocks;
    delete[] flip(block.data());
  }
  void pack(const Buffer& from, std::span<std::byte> packed) override {
    reveal(from).read(0, packed);
  }
  void unpack(const Buffer& to, std::span<const std::byte> packed, bool /*is_last*/) override {
    reveal(to).write(0, packed);
  }
  void copy(const Buffer& from, const Buffer& to) override {
    troupe::copy(reveal(from), reveal(to));
  }
  bool has_kernel_for(const Reduction& /*reduction*/) const override { return true; }
  void reduce(const Reduction& reduction, const Buffer& left, const Buffer& right,
              const Buffer& result) override {
    reduced_bytes += result.size();
    troupe::reduce(reduction, reveal(left), reveal(right), reveal(result));
  }

  bool is_full = false;
  int live_blocks = 0;
  std::size_t reduced_bytes = 0;

 private:
  static std::byte* flip(const std::byte* address) {
    return reinterpret_cast<std::byte*>(reinterpret_cast<std::uintptr_t>(address) ^
                                        std::uintptr_t{1} << 54);
  }
  static Buffer reveal(const Buffer& hidden) { return {flip(hidden.data()), hidden.size()}; }
};

}  // namespace troupe::testing
