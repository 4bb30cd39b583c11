#include "outline.h"

#include <fmt/format.h>

#include <map>
#include <numeric>

#include "base/error.h"
#include "base/hash.h"

namespace troupe::python {
namespace {

struct Place {
  std::string path;
  Node node;           // Of those that match each other, the first.
  std::size_t number;  // A leaf's index, or a container's count.
};

// Quoted, so that no two paths read the same.
std::string subscript(Key key) {
  if (!key.is_string) return fmt::format("[{}]", key.text);
  std::string text = "['";
  for (const char letter : key.text) {
    if (letter == '\'' || letter == '\\') text += '\\';
    text += letter;
  }
  return text + "']";
}

class PlaceLister {
 public:
  explicit PlaceLister(const Outline& outline) : reader_(outline.structure) { add(""); }

  std::vector<Place> places;

 private:
  void add(const std::string& path) {
    Node node = reader_.node();
    if (node == Node::leaf) return places.push_back({path, node, leaf_count_++});
    if (node == Node::none) return places.push_back({path, node, 0});
    if (node == Node::tuple) node = Node::list;
    if (node == Node::ordered_dict) node = Node::dict;
    if (node == Node::named_tuple) reader_.text();
    const std::size_t count = reader_.number();
    places.push_back({path, node, count});
    for (std::size_t index = 0; index < count; ++index) {
      add(path + (node == Node::list   ? fmt::format("[{}]", index)
                  : node == Node::dict ? subscript(reader_.key())
                                       : fmt::format(".{}", reader_.key().text)));
    }
  }

  StructureReader reader_;
  std::size_t leaf_count_ = 0;
};

std::string describe_place(const Outline& outline, const Place& place) {
  switch (place.node) {
    case Node::leaf:
      return "a " + outline.leaves[place.number].describe();
    case Node::none:
      return "None";
    case Node::list:
      return fmt::format("a list or tuple of {}", place.number);
    case Node::named_tuple:
      return fmt::format("a named tuple of {}", place.number);
    default:
      return fmt::format("a dict of {}", place.number);
  }
}

}  // namespace

void StructureWriter::number(std::size_t value) {
  for (; value > 0x7f; value >>= 7) written_.push_back(static_cast<char>((value & 0x7f) | 0x80));
  written_.push_back(static_cast<char>(value));
}

void StructureWriter::text(std::string_view value) {
  number(value.size());
  written_ += value;
}

void StructureWriter::key(Key value) {
  number(2 * value.text.size() + (value.is_string ? 1 : 0));
  written_ += value.text;
}

std::string_view StructureReader::take(std::size_t bytes) {
  if (bytes > rest_.size()) fail(ErrorClass::internal, "a tree's outline is cut short");
  return std::exchange(rest_, rest_.substr(bytes)).substr(0, bytes);
}

std::size_t StructureReader::number() {
  std::size_t value = 0;
  for (int shift = 0; shift < 64; shift += 7) {
    const std::size_t byte = static_cast<unsigned char>(take(1).front());
    value |= (byte & 0x7f) << shift;
    if (byte < 0x80) break;
  }
  return value;
}

Key StructureReader::key() {
  const std::size_t code = number();
  return {take(code / 2), code % 2 != 0};
}

Outline Outline::of_one_array(const Metadata& metadata) {
  return {std::string(1, static_cast<char>(Node::leaf)), {metadata}};
}

std::uint64_t Outline::hash(Fit fit) const {
  std::uint64_t hash = std::hash<std::string>{}(structure);
  for (const Metadata& leaf : leaves) hash = hash_together(hash, leaf.hash(fit));
  return hash;
}

std::string Outline::describe() const {
  if (is_one_array()) return leaves.front().describe();
  return fmt::format("tree of {} array{}", leaves.size(), leaves.size() == 1 ? "" : "s");
}

std::vector<std::string> Outline::paths() const {
  std::vector<std::string> found;
  for (PlaceLister lister(*this); Place & place : lister.places) {
    if (place.node == Node::leaf) found.push_back(std::move(place.path));
  }
  return found;
}

std::string Outline::write() const {
  std::string written;
  StructureWriter(written).text(structure);
  std::array<char, Metadata::most_bytes> room{};
  for (const Metadata& leaf : leaves)
    written.append(room.data(), leaf.write(std::as_writable_bytes(std::span(room))));
  return written;
}

Outline Outline::read(std::string_view written) {
  StructureReader reader(written);
  Outline outline{std::string(reader.text()), {}};
  while (!reader.rest().empty()) {
    const std::string_view rest = reader.rest();
    reader.take(outline.leaves.emplace_back().read(std::as_bytes(std::span(rest))));
  }
  return outline;
}

std::optional<Difference> match(const Outline& given, const Outline& wanted, Fit fit,
                                std::vector<std::size_t>& order) {
  order.resize(wanted.leaves.size());
  const auto fits = [fit](const Metadata& one, const Metadata& other) {
    return one.fits(other, fit);
  };
  if (given.structure == wanted.structure &&
      std::ranges::equal(given.leaves, wanted.leaves, fits)) {
    std::iota(order.begin(), order.end(), 0);
    return std::nullopt;
  }

  const PlaceLister own(given);
  std::multimap<std::string_view, const Place*> unpaired;
  for (const Place& place : own.places) unpaired.emplace(place.path, &place);
  for (const PlaceLister others(wanted); const Place& due : others.places) {
    const auto found = unpaired.find(due.path);
    if (found == unpaired.end())
      return Difference{due.path, "missing", describe_place(wanted, due)};
    const Place& place = *found->second;
    if (place.node != due.node ||
        (due.node == Node::leaf && !fits(given.leaves[place.number], wanted.leaves[due.number])))
      return Difference{due.path, describe_place(given, place), describe_place(wanted, due)};
    if (due.node == Node::leaf) order[due.number] = place.number;
    unpaired.erase(found);
  }
  if (unpaired.empty()) return std::nullopt;
  const Place& extra = *unpaired.begin()->second;
  return Difference{extra.path, describe_place(given, extra), "nothing there"};
}

}  // namespace troupe::python
