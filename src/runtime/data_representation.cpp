#include "runtime/data_representation.h"

#include "data/external32.h"

namespace troupe {
namespace {

// Reads a recipe's arguments back, in the order in which the constructor took them.
class Replay {
 public:
  explicit Replay(const UserDatatype::Recipe& recipe) : recipe_(recipe) {}

  std::int64_t number() { return is_large() ? large() : recipe_.integers[integer_count_++]; }
  std::int64_t address() { return is_large() ? large() : recipe_.addresses[address_count_++]; }
  std::size_t count() { return static_cast<std::size_t>(number()); }
  // In bytes, or else in extents of `item`.
  std::int64_t distance(bool in_bytes, const Datatype& item) {
    return in_bytes ? address() : checked_product(number(), item.extent());
  }

 private:
  bool is_large() const { return !recipe_.large_counts.empty(); }
  std::int64_t large() { return recipe_.large_counts[large_count_++]; }

  const UserDatatype::Recipe& recipe_;
  std::size_t integer_count_ = 0;
  std::size_t address_count_ = 0;
  std::size_t large_count_ = 0;
};

Datatype remake(const UserDatatype::Recipe& recipe, const std::vector<Datatype>& items) {
  using enum Combiner;
  using Builder = Datatype::Builder;
  const Combiner combiner = recipe.combiner;
  Replay replay(recipe);
  if (combiner == duplicate) return items[0];
  if (!recipe.slicings.empty()) return slice_of_array(items[0], recipe.slicings);
  if (combiner == resized) {
    const std::int64_t lower_bound = replay.address();
    return items[0].resized(lower_bound, replay.address());
  }
  const std::size_t count = replay.count();
  if (combiner == contiguous) return Builder().add(0, count, items[0]).build();
  if (combiner == vector || combiner == byte_vector) {
    const Datatype block = Builder().add(0, replay.count(), items[0]).build();
    return Builder()
        .add(0, count, replay.distance(combiner == byte_vector, items[0]), block)
        .build();
  }
  const bool are_equal = combiner == indexed_block || combiner == byte_indexed_block;
  std::vector<std::size_t> lengths(count, are_equal ? replay.count() : 0);
  if (!are_equal) std::ranges::generate(lengths, [&] { return replay.count(); });
  Builder builder;
  for (std::size_t block = 0; block < count; ++block) {
    const Datatype& item = items[combiner == structure ? block : 0];
    builder.add(replay.distance(combiner != indexed && combiner != indexed_block, item),
                lengths[block], item);
  }
  return builder.build();
}

}  // namespace

DataRepresentation DataRepresentation::external32() {
  return {[](Element element) { return external32_size(Datatype(element), 1); },
          [](const Items& items, std::size_t /*all*/, std::span<std::byte> stored) {
            to_external32(*items.type, items.count, items.view, stored);
          },
          [](const Items& items, std::size_t scalar_count, std::span<std::byte> stored) {
            std::vector<std::byte> packed(items.view.size());
            from_external32(*items.type, items.count, stored, std::span(packed));
            copy(std::span(packed).first(items.type->bytes_in(scalar_count)), items.view);
          }};
}

// Displacements that were given in items follow the items' new size. Those in bytes stay.
Datatype DataRepresentation::stored_form(const UserDatatype& type) const {
  if (is_native()) return type;
  if (type.is_permanent) {
    std::size_t bytes = 0;
    type.for_each_run(
        1, [&](Element element, std::size_t count) { bytes += count * bytes_of(element); });
    return Datatype::Builder().add(0, bytes, Datatype(Element::byte)).build();
  }
  std::vector<Datatype> items;
  items.reserve(type.recipe.types.size());
  for (const auto& item : type.recipe.types) items.push_back(stored_form(*item));
  return remake(type.recipe, items);
}

StoredItems::StoredItems(const DataRepresentation& representation, Items items)
    : representation_(representation), items_(std::move(items)) {
  if (representation.is_native() || native_size() == 0) return;
  const auto item_bytes =
      static_cast<std::ptrdiff_t>(representation.stored_form(*items_.type).size());
  stored_.resize(static_cast<std::size_t>(
      checked_product(item_bytes, static_cast<std::ptrdiff_t>(items_.count))));
}

Buffer StoredItems::data() const { return stored_.empty() ? items_.view : std::span(stored_); }

void StoredItems::encode() {
  if (stored_.empty()) return;
  if (!representation_.encode)
    return items_.view.read(0, std::span(stored_).first(std::min(stored_.size(), native_size())));
  representation_.encode(items_, items_.type->scalars_in(native_size()).value(), stored_);
}

std::size_t StoredItems::decode(std::size_t bytes) {
  if (stored_.empty()) return bytes;
  const std::size_t item_bytes = stored_.size() / items_.count;
  std::size_t scalar_count =
      items_.type->scalars_in(bytes / item_bytes * items_.type->size()).value();
  std::size_t rest = bytes % item_bytes;
  items_.type->for_each_run(rest > 0 ? 1 : 0, [&](Element element, std::size_t count) {
    const std::size_t each = representation_.bytes_of(element);
    scalar_count += std::min(count, rest / each);
    rest -= std::min(rest, count * each);
  });
  const std::size_t native_bytes = items_.type->bytes_in(scalar_count);
  if (!representation_.decode) {
    copy(std::span(stored_).first(std::min(bytes, native_bytes)), items_.view);
  } else if (scalar_count > 0) {
    representation_.decode(items_, scalar_count, stored_);
  }
  return native_bytes;
}

}  // namespace troupe
