// Making one buffer of many arrays. On the host that is a layout of their addresses, so transports
// and collectives pack straight from the leaves and unpack straight into them.
#pragma once

#include <deque>
#include <vector>

#include "data/layout.h"
#include "memory/scratch_buffer.h"
#include "tree.h"

namespace troupe::python {

// Some of an array's bytes. Pieces of one array are always listed in order, with no gap.
struct Piece {
  Piece(const Array& array) : Piece(array, 0, array.buffer.size()) {}
  Piece(const Array& array, std::size_t offset, std::size_t bytes)
      : array(&array), offset(offset), bytes(bytes) {}

  const Array* array;
  std::size_t offset;
  std::size_t bytes;
};

std::vector<Array*> leaves_of(std::span<Tree> trees);
// All of its leaves, in the order in which they travel.
std::vector<Piece> pieces_of(const Tree& tree);

// The addresses that some arrays span.
class Footprint {
 public:
  explicit Footprint(std::span<Array* const> arrays);

  bool overlaps(const Array& other) const;
  // Without these, the rest do not overlap each other.
  std::vector<Array*> aliases() const;

 private:
  struct Span {
    const std::byte* first;
    const std::byte* furthest_end;  // Of this and all earlier ones.
    Array* array;
  };

  std::vector<Span> spans_;  // By first address.
};

// It lives in a request's task, from when the streams have finished with the arrays.
class Fusion {
 public:
  enum class Access : std::uint8_t { read, write, read_and_write };

  // Swaps in a copy for each leaf that could not be used where it is: one that is strided, an input
  // that an output overlaps, or an output that another overlaps, as tied weights do. In place, the
  // inputs are the outputs too.
  Fusion(Pool& pool, std::span<Tree> inputs, std::span<Tree> outputs, bool is_in_place = false);

  Buffer join(std::span<const Piece> pieces, Access access);
  // Call it once the results are in the joined buffers.
  void finish() const;

 private:
  struct Copy {
    Buffer from;
    Buffer to;
  };

  void stage(Array& leaf, Access access);
  Buffer join_on_device(std::span<const Piece> pieces, Access access, DeviceMemory* device);

  Pool& pool_;
  std::deque<Layout> layouts_;
  std::vector<ScratchBuffer> scratch_;
  std::vector<Copy> last_copies_;  // To be made in reverse order.
};

}  // namespace troupe::python
