// The standard's portable representation: big-endian, with the same sizes on every machine.
#pragma once

#include <span>

#include "data/datatype.h"

namespace troupe {

std::size_t external32_size(const Datatype& type, std::size_t count);

// `items` views `count` items of `type`, and `external` has their external32 size.
void to_external32(const Datatype& type, std::size_t count, const Buffer& items,
                   std::span<std::byte> external);
void from_external32(const Datatype& type, std::size_t count, std::span<const std::byte> external,
                     const Buffer& items);

}  // namespace troupe
