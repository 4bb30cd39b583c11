// The loops behind VectorKernels, for vectors of any width. This is included once for each
// instruction set, in a namespace that supplies Highway's operations as `vectors`.

template <typename Tag>
auto load(Tag tag, const std::byte* from) {
  return vectors::LoadU(tag, reinterpret_cast<const vectors::TFromD<Tag>*>(from));
}

template <typename Tag>
void store(Tag tag, vectors::Vec<Tag> value, std::byte* to) {
  vectors::StoreU(value, tag, reinterpret_cast<vectors::TFromD<Tag>*>(to));
}

// How far it is from `address` to the next multiple of `width`. Loops start there, because a store
// that straddles two cache lines costs two.
inline std::size_t distance_to_alignment(const std::byte* address, std::size_t width) {
  return -reinterpret_cast<std::uintptr_t>(address) & (width - 1);
}

// Copies fewer than twice `piece` bytes, in order and each byte once. The C library's moves
// overlap, which takes up to a quarter longer on lines that another core holds.
template <std::size_t piece>
void copy_in_pieces(std::byte* to, const std::byte* from, std::size_t bytes) {
  const std::size_t now = bytes & piece;
  if constexpr (piece >= 16) {
    const vectors::CappedTag<std::uint8_t, piece> tag{};
    for (std::size_t at = 0; at < piece && now != 0; at += vectors::Lanes(tag))
      store(tag, load(tag, from + at), to + at);
  } else if (now != 0) {
    std::memcpy(to, from, piece);
  }
  if constexpr (piece > 1) {
    if (bytes > now) copy_in_pieces<piece / 2>(to + now, from + now, bytes - now);
  }
}

[[maybe_unused]] inline void copy(std::byte* to, const std::byte* from, std::size_t bytes) {
  const vectors::ScalableTag<std::uint8_t> tag{};
  const std::size_t width = vectors::Lanes(tag);
  if (bytes < 512) return copy_in_pieces<256>(to, from, bytes);
  store(tag, load(tag, from), to);
  std::size_t at = distance_to_alignment(to, width);
  for (; at + 4 * width <= bytes; at += 4 * width) {
    const auto first = load(tag, from + at);
    const auto second = load(tag, from + at + width);
    const auto third = load(tag, from + at + 2 * width);
    const auto fourth = load(tag, from + at + 3 * width);
    store(tag, first, to + at);
    store(tag, second, to + at + width);
    store(tag, third, to + at + 2 * width);
    store(tag, fourth, to + at + 3 * width);
  }
  for (; at + width <= bytes; at += width) store(tag, load(tag, from + at), to + at);
  store(tag, load(tag, from + bytes - width), to + bytes - width);
}

[[maybe_unused]] inline void stream(std::byte* to, const std::byte* from, std::size_t bytes) {
  if (bytes == 0) return;  // The pointers may then be null.
  const vectors::CappedTag<std::uint8_t, 64> tag{};
  const std::size_t width = vectors::Lanes(tag);
  std::size_t at = std::min(distance_to_alignment(to, 64), bytes);
  std::memcpy(to, from, at);
  for (; at + width <= bytes; at += width)
    vectors::Stream(load(tag, from + at), tag, reinterpret_cast<std::uint8_t*>(to + at));
  std::memcpy(to + at, from + at, bytes - at);
  finish_streaming();  // Or a later store could be seen before these.
}

// Minimum and maximum are spelled out, so that they treat NaN as the scalar kernels do.
template <ReduceOp operation, typename Vector>
Vector combine(Vector left, Vector right) {
  using enum ReduceOp;
  if constexpr (operation == sum) return vectors::Add(left, right);
  if constexpr (operation == product) return vectors::Mul(left, right);
  if constexpr (operation == minimum)
    return vectors::IfThenElse(vectors::Lt(right, left), right, left);
  if constexpr (operation == maximum)
    return vectors::IfThenElse(vectors::Lt(left, right), right, left);
  if constexpr (operation == bitwise_and) return vectors::And(left, right);
  if constexpr (operation == bitwise_or) return vectors::Or(left, right);
  if constexpr (operation == bitwise_xor) return vectors::Xor(left, right);
}

template <ReduceOp operation, typename Lane>
void reduce_one(const std::byte* left, const std::byte* right, std::byte* result) {
  const vectors::CappedTag<Lane, 1> tag{};
  Lane first;
  Lane second;
  std::memcpy(&first, left, sizeof first);
  std::memcpy(&second, right, sizeof second);
  const Lane combined =
      vectors::GetLane(combine<operation>(vectors::Set(tag, first), vectors::Set(tag, second)));
  std::memcpy(result, &combined, sizeof combined);
}

template <ReduceOp operation, typename Lane>
void reduce(const std::byte* left, const std::byte* right, std::byte* result, std::size_t bytes) {
  const vectors::ScalableTag<Lane> tag{};
  const std::size_t width = vectors::Lanes(tag) * sizeof(Lane);
  std::size_t at = 0;
  if (bytes >= 2 * width) {
    for (const std::size_t head = distance_to_alignment(result, width); at < head;
         at += sizeof(Lane)) {
      reduce_one<operation, Lane>(left + at, right + at, result + at);
    }
#pragma GCC unroll 4
    for (; at + width <= bytes; at += width) {
      store(tag, combine<operation>(load(tag, left + at), load(tag, right + at)), result + at);
    }
  }
  for (; at < bytes; at += sizeof(Lane)) {
    reduce_one<operation, Lane>(left + at, right + at, result + at);
  }
}

template <typename Lane>
Kernel for_lane(ReduceOp operation) {
  using enum ReduceOp;
  if (operation == sum) return reduce<sum, Lane>;
  if (operation == minimum) return reduce<minimum, Lane>;
  if (operation == maximum) return reduce<maximum, Lane>;
  if constexpr (std::is_floating_point_v<Lane>) {
    if (operation == product) return reduce<product, Lane>;
  } else {
    if (operation == bitwise_and) return reduce<bitwise_and, std::make_unsigned_t<Lane>>;
    if (operation == bitwise_or) return reduce<bitwise_or, std::make_unsigned_t<Lane>>;
    if (operation == bitwise_xor) return reduce<bitwise_xor, std::make_unsigned_t<Lane>>;
  }
  return nullptr;
}

// The kernel for whichever of `Lanes` is `bytes` wide.
template <typename... Lanes>
Kernel for_width(ReduceOp operation, std::size_t bytes) {
  Kernel found = nullptr;
  ((found = sizeof(Lanes) == bytes ? for_lane<Lanes>(operation) : found), ...);
  return found;
}

[[maybe_unused]] inline Kernel find(ReduceOp operation, Element element) {
  if (find_scalar_kernel(operation, element) == nullptr) return nullptr;
  const std::size_t bytes = facts_of(element).bytes;
  switch (facts_of(element).representation) {
    case Representation::signed_integer:
      return for_width<std::int8_t, std::int16_t, std::int32_t, std::int64_t>(operation, bytes);
    case Representation::unsigned_integer:
    case Representation::bits:
      return for_width<std::uint8_t, std::uint16_t, std::uint32_t, std::uint64_t>(operation, bytes);
    case Representation::ieee:
      return for_width<float, double>(operation, bytes);
    case Representation::ieee_complex:
      return operation == ReduceOp::sum ? for_width<float, double>(operation, bytes / 2) : nullptr;
    default:
      return nullptr;
  }
}
