// The part of the C ABI of XLA's foreign function interface (FFI) that Troupe uses, as of its
// version 0.1. Later versions only add to the ends of these structures. A handler compiled with
// jaxlib's own header would declare that jaxlib's version, and every older one would refuse it.
#pragma once

#include <cstddef>
#include <cstdint>

namespace troupe::python::xla {

struct Extension {
  static constexpr int metadata = 1;  // XLA is asking about the handler, and not calling it.

  std::size_t struct_size;
  int type;
  Extension* next;
};

// How most structures begin.
struct Prefix {
  std::size_t struct_size;
  Extension* extension = nullptr;
};

struct Version {
  Prefix prefix{sizeof(Version)};
  int major_number = 0;
  int minor_number = 1;
};

struct HandlerMetadata {
  std::size_t struct_size;
  Version version;
  std::uint32_t traits;
};

struct MetadataExtension {
  Extension base;
  HandlerMetadata* metadata;
};

struct Status;

struct StatusArguments {
  static constexpr int aborted = 10;

  Prefix prefix{sizeof(StatusArguments)};
  const char* message;
  int code = aborted;
};

struct Api {
  Prefix prefix;
  Version version;
  const void* internal;
  Status* (*make_status)(StatusArguments* arguments);
};

// The others that reach Troupe are bool and the 8-bit floats.
enum class DataType : int {  // NOLINT(performance-enum-size)
  int8 = 2,
  int16 = 3,
  int32 = 4,
  int64 = 5,
  uint8 = 6,
  uint16 = 7,
  uint32 = 8,
  uint64 = 9,
  float16 = 10,
  float32 = 11,
  float64 = 12,
  complex64 = 15,
  bfloat16 = 16,
  complex128 = 18,
};

// It is contiguous.
struct Tensor {
  Prefix prefix;
  DataType type;
  std::byte* data;
  std::int64_t axis_count;
  const std::int64_t* lengths;
};

struct Tensors {
  Prefix prefix;
  std::int64_t count;
  const int* kinds;
  const Tensor* const* items;
};

struct Text {
  const char* data;
  std::size_t size;
};

struct Scalar {
  DataType type;
  const void* value;
};

// In the order of their names. Each value is a Text or a Scalar.
struct Attributes {
  Prefix prefix;
  std::int64_t count;
  const int* kinds;
  const Text* const* names;
  const void* const* values;
};

struct CallFrame {
  Prefix prefix;
  const Api* api;
  void* context;
  int stage;
  Tensors operands;
  Tensors results;
  Attributes attributes;
};

}  // namespace troupe::python::xla
