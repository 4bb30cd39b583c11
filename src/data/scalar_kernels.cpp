// Every predefined reduction on every type that it applies to, one element at a time.
#include <type_traits>

#include "data/kernels.h"
#include "data/unusual_floats.h"

namespace troupe {
namespace {

__extension__ using Signed128 = __int128;
__extension__ using Unsigned128 = unsigned __int128;

template <typename Part>
struct Complex {
  Part real;
  Part imaginary;

  Complex operator+(const Complex& other) const {
    return {real + other.real, imaginary + other.imaginary};
  }
  Complex operator*(const Complex& other) const {
    return {real * other.real - imaginary * other.imaginary,
            real * other.imaginary + imaginary * other.real};
  }
};

template <typename Value, typename Location>
struct [[gnu::packed]] Pair {
  Value value;
  Location location;
};

template <typename Value, typename Combine>
Kernel kernel(Combine /*combine*/) {
  return [](const std::byte* left, const std::byte* right, std::byte* result, std::size_t bytes) {
    for (std::size_t at = 0; at < bytes; at += sizeof(Value)) {
      Value first;
      Value second;
      std::memcpy(&first, left + at, sizeof first);
      std::memcpy(&second, right + at, sizeof second);
      const auto combined = static_cast<Value>(Combine{}(first, second));
      std::memcpy(result + at, &combined, sizeof combined);
    }
  };
}

// `Wide` is the type to compute in: for integers an unsigned one, in which overflow wraps.
template <typename Value, typename Wide = Value>
Kernel arithmetic(ReduceOp operation) {
  switch (operation) {
    case ReduceOp::sum:
      return kernel<Value>([](Wide left, Wide right) { return left + right; });
    case ReduceOp::product:
      return kernel<Value>([](Wide left, Wide right) { return left * right; });
    default:
      return nullptr;
  }
}

template <typename Value>
Kernel ordering(ReduceOp operation) {
  switch (operation) {
    case ReduceOp::minimum:
      return kernel<Value>([](Value left, Value right) { return right < left ? right : left; });
    case ReduceOp::maximum:
      return kernel<Value>([](Value left, Value right) { return left < right ? right : left; });
    default:
      return nullptr;
  }
}

template <typename Value>
Kernel logic(ReduceOp operation) {
  switch (operation) {
    case ReduceOp::logical_and:
      return kernel<Value>([](Value left, Value right) { return left != 0 && right != 0; });
    case ReduceOp::logical_or:
      return kernel<Value>([](Value left, Value right) { return left != 0 || right != 0; });
    case ReduceOp::logical_xor:
      return kernel<Value>([](Value left, Value right) { return (left != 0) != (right != 0); });
    default:
      return nullptr;
  }
}

Kernel bitwise(ReduceOp operation) {
  switch (operation) {
    case ReduceOp::bitwise_and:
      return kernel<std::byte>([](std::byte left, std::byte right) { return left & right; });
    case ReduceOp::bitwise_or:
      return kernel<std::byte>([](std::byte left, std::byte right) { return left | right; });
    case ReduceOp::bitwise_xor:
      return kernel<std::byte>([](std::byte left, std::byte right) { return left ^ right; });
    default:
      return nullptr;
  }
}

template <typename Value, typename Location>
Kernel locating(ReduceOp operation) {
  using Both = Pair<Value, Location>;
  switch (operation) {
    case ReduceOp::minimum_location:
      return kernel<Both>([](Both left, Both right) {
        if (left.value == right.value) return right.location < left.location ? right : left;
        return right.value < left.value ? right : left;
      });
    case ReduceOp::maximum_location:
      return kernel<Both>([](Both left, Both right) {
        if (left.value == right.value) return right.location < left.location ? right : left;
        return left.value < right.value ? right : left;
      });
    default:
      return nullptr;
  }
}

Kernel either(Kernel first, Kernel second) { return first != nullptr ? first : second; }

template <typename Signed, typename Unsigned>
Kernel integer(ReduceOp operation, Representation representation) {
  if (representation == Representation::logical) return logic<Unsigned>(operation);
  const Kernel ordered = representation == Representation::signed_integer
                             ? ordering<Signed>(operation)
                             : ordering<Unsigned>(operation);
  return either(either(arithmetic<Unsigned, decltype(Unsigned{} + 0U)>(operation), ordered),
                either(logic<Unsigned>(operation), bitwise(operation)));
}

template <typename Value>
Kernel floating(ReduceOp operation, bool is_complex) {
  if (is_complex) return arithmetic<Complex<Value>>(operation);
  return either(arithmetic<Value>(operation), ordering<Value>(operation));
}

Kernel for_integer(ReduceOp operation, const ElementFacts& facts) {
  switch (facts.bytes) {
    case 1:
      return integer<std::int8_t, std::uint8_t>(operation, facts.representation);
    case 2:
      return integer<std::int16_t, std::uint16_t>(operation, facts.representation);
    case 4:
      return integer<std::int32_t, std::uint32_t>(operation, facts.representation);
    case 8:
      return integer<std::int64_t, std::uint64_t>(operation, facts.representation);
    default:
      return integer<Signed128, Unsigned128>(operation, facts.representation);
  }
}

Kernel for_ieee(ReduceOp operation, const ElementFacts& facts) {
  switch (facts.is_complex() ? facts.bytes / 2 : facts.bytes) {
    case 2:
      return floating<Half>(operation, facts.is_complex());
    case 4:
      return floating<float>(operation, facts.is_complex());
    case 8:
      return floating<double>(operation, facts.is_complex());
    default:
      return floating<Quadruple>(operation, facts.is_complex());
  }
}

Kernel for_pair(ReduceOp operation, Element value) {
  switch (value) {
    case Element::c_short:
      return locating<short, int>(operation);
    case Element::c_long:
      return locating<long, int>(operation);
    case Element::c_float:
      return locating<float, int>(operation);
    case Element::c_double:
      return locating<double, int>(operation);
    case Element::c_long_double:
      return locating<long double, int>(operation);
    case Element::real:
      return locating<float, float>(operation);
    case Element::double_precision:
      return locating<double, double>(operation);
    default:
      return locating<int, int>(operation);
  }
}

}  // namespace

Kernel find_scalar_kernel(ReduceOp operation, Element element) {
  const ElementFacts& facts = facts_of(element);
  switch (facts.representation) {
    case Representation::opaque:
      return nullptr;
    case Representation::bits:
      return bitwise(operation);
    case Representation::signed_integer:
    case Representation::unsigned_integer:
    case Representation::logical:
      return for_integer(operation, facts);
    case Representation::ieee:
    case Representation::ieee_complex:
      return for_ieee(operation, facts);
    case Representation::bfloat:
      return floating<Bfloat>(operation, false);
    case Representation::long_double:
    case Representation::long_double_complex:
      return floating<long double>(operation, facts.is_complex());
    case Representation::pair:
      return for_pair(operation, facts.value);
  }
  return nullptr;
}

}  // namespace troupe
