#include "io/view.h"

#include "base/error.h"
#include "data/stretches.h"

namespace troupe::io {

View::View(std::int64_t displacement, const Datatype& unit, const Datatype& filetype)
    : displacement_(displacement), unit_bytes_(unit.size()) {
  if (unit.size() == 0 ? filetype.size() != 0 : filetype.size() % unit.size() != 0) {
    fail(ErrorClass::type,
         "the filetype has {} bytes, but must be made of whole etypes, which have {}",
         filetype.size(), unit.size());
  }
  unit_bytes_ = std::max<std::size_t>(unit_bytes_, 1);
  if (filetype.size() == 0) return;
  if (checked_sum(displacement, filetype.true_bounds().lower) < 0) {
    fail(ErrorClass::type, "the filetype has data at byte {}, but must lie within the file",
         displacement + filetype.true_bounds().lower);
  }
  const std::int64_t step =
      std::max(std::abs(filetype.extent()), static_cast<std::int64_t>(filetype.size()));
  const auto filetype_count =
      static_cast<std::size_t>(std::max<std::int64_t>(largest_offset / step, 1));
  layout_.append(displacement, filetype_count, filetype.extent(), filetype.layout());

  std::int64_t end = 0;
  const Buffer first_filetype = places(0, std::min(layout_.bytes(), filetype.size() + 1));
  for_each_stretch(first_filetype, [&](const Stretch& each) {
    is_ascending_ &= each.offset >= end && (each.count == 1 || each.offset_of(1) >= each.end_of(0));
    end = each.end_of(each.count - 1);
  });
}

Buffer View::places(std::size_t position, std::size_t bytes) const {
  if (bytes == 0) return {};
  if (position >= layout_.bytes() || bytes > layout_.bytes() - position) {
    fail(ErrorClass::argument,
         "the access is to {} bytes from byte {} of the view, but that has {}", bytes, position,
         layout_.bytes());
  }
  return Buffer(nullptr, 1, 0, layout_).slice(position, bytes);
}

std::int64_t View::offset_of(std::size_t position) const {
  std::int64_t offset = displacement_;
  if (layout_.bytes() == 0) return offset;
  places(position, 1).for_each_run([&](const Buffer::Runs& byte) {
    offset = reinterpret_cast<std::int64_t>(byte.first);
  });
  return offset;
}

std::size_t View::position_of(std::int64_t offset) const {
  return bytes_below(places(0, layout_.bytes()), offset);
}

}  // namespace troupe::io
