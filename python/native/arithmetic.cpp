#include "arithmetic.h"

#include <cstring>

#include "data/unusual_floats.h"

namespace troupe::python {
namespace {

// The type of an item's real and imaginary parts, or nothing if it is no float.
std::optional<Element> float_in(const Dtype& dtype) {
  using enum Element;
  switch (dtype.element) {
    case half:
    case complex4:
      return half;
    case bfloat16:
      return bfloat16;
    case c_float:
    case c_float_complex:
      return c_float;
    case c_double:
    case c_double_complex:
      return c_double;
    case c_long_double:
    case c_long_double_complex:
      return c_long_double;
    default:
      return std::nullopt;
  }
}

// Writes each item of `from`, divided in the type Exact, to `to`. They may be the same.
template <typename From, typename Exact, typename To = From>
void write_quotients(std::span<const std::byte> from, std::byte* to, int divisor) {
  for (std::size_t index = 0; index < from.size() / sizeof(From); ++index) {
    From item;
    std::memcpy(&item, from.data() + index * sizeof item, sizeof item);
    const To quotient = static_cast<Exact>(item) / static_cast<Exact>(divisor);
    std::memcpy(to + index * sizeof quotient, &quotient, sizeof quotient);
  }
}

// Flattened, so that the compiler sees that it works in place, and can use vectors.
template <typename Item, typename Exact = Item>
[[gnu::flatten]] void divide_run(std::span<std::byte> run, int divisor) {
  write_quotients<Item, Exact>(run, run.data(), divisor);
}

void divide(Pool& pool, const Buffer& data, Element element, int divisor) {
  const auto kernel = element == Element::bfloat16   ? divide_run<Bfloat, float>
                      : element == Element::c_float  ? divide_run<float>
                      : element == Element::c_double ? divide_run<double>
                                                     : divide_run<long double>;
  if (data.device_memory() != nullptr) {
    const Scratch on_host(pool, data.size());
    data.read(0, on_host.bytes());
    kernel(on_host.bytes(), divisor);
    return data.write(0, on_host.bytes());
  }
  data.for_each_run([&](const Buffer::Runs& runs) {
    for (std::size_t run = 0; run < runs.count; ++run) {
      kernel({displaced(runs.first, static_cast<std::ptrdiff_t>(run) * runs.stride), runs.bytes},
             divisor);
    }
  });
}

}  // namespace

const Op& op_named(std::string_view name) {
  using enum ReduceOp;
  static constexpr std::array<Op, 8> table{{{"sum", sum, logical_or},
                                            {"mean", sum, sum, true},
                                            {"prod", product, logical_and},
                                            {"min", minimum, logical_and},
                                            {"max", maximum, logical_or},
                                            {"and", bitwise_and, logical_and},
                                            {"or", bitwise_or, logical_or},
                                            {"xor", bitwise_xor, logical_xor}}};
  const auto* found = std::ranges::find(table, name == "product" ? "prod" : name, &Op::name);
  if (found != table.end()) return *found;
  fail(ErrorClass::operation,
       R"(op is "{}", but must be "sum", "mean", "prod", "min", "max", "and", "or" or "xor")",
       name);
}

Reduction reduction_for(const Op& op, const Dtype& dtype) {
  if (op.is_mean && !float_in(dtype)) {
    fail(ErrorClass::type,
         "op \"mean\" does not apply to {}; convert the array to a float of 16 bits or more",
         dtype.name);
  }
  try {
    return predefined_reduction(dtype.element == Element::c_bool ? op.on_booleans : op.on_numbers,
                                dtype.element);
  } catch (const Error&) {
    fail(ErrorClass::type, "op \"{}\" does not apply to {}; convert the array first", op.name,
         dtype.name);
  }
}

Task start_mean(collectives::Team team, collectives::Resources resources,
                collectives::Operation operation, const Dtype& dtype) {
  const Element element = float_in(dtype).value();
  const Buffer output = operation.output;
  if (element != Element::half) {
    co_await collectives::start(team, resources, operation);
    if (!team.has_failed() && !output.empty()) divide(team.pool(), output, element, team.size());
    co_return;
  }

  // A sum of float16 overflows at 65,504, so it is taken in float32.
  const Scratch narrow = team.scratch(operation.input.size());
  const Scratch operands = team.scratch(2 * operation.input.size());
  const Scratch sums = team.scratch(2 * output.size());
  copy(operation.input, narrow.bytes());
  write_quotients<Half, float, float>(narrow.bytes(), operands.bytes().data(), 1);
  operation.input = operands.bytes();
  operation.output = sums.bytes();
  operation.reduction = predefined_reduction(ReduceOp::sum, Element::c_float);
  if (operation.parts) {
    for (std::size_t& start : operation.parts->starts) start *= 2;
  }
  co_await collectives::start(team, resources, operation);
  if (team.has_failed()) co_return;
  write_quotients<float, float, Half>(sums.bytes(), narrow.bytes().data(), team.size());
  copy(narrow.bytes().first(output.size()), output);
}

}  // namespace troupe::python
