// What a tree is, apart from its bytes. Nothing here needs the GIL.
//
// A *tree* is an array, or a dict, list or tuple of trees, or None inside one of those. Its arrays
// are its *leaves*. Its *structure* is a string that lists its nodes, each before its children:
//
//   leaf, none             the node's letter
//   list, tuple            the letter, the count, and each child
//   dict, ordered_dict     the letter, the count, and each key and child
//   named_tuple            the letter, the class's name, the count, and each field and child
#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "metadata.h"

namespace troupe::python {

enum class Node : char {
  leaf = 'a',
  none = 'n',
  list = 'l',
  tuple = 't',
  dict = 'd',
  ordered_dict = 'o',
  named_tuple = 'm'
};

struct Key {
  std::string_view text;
  bool is_string = true;  // If not, the text is a Python literal.
};

class StructureWriter {
 public:
  explicit StructureWriter(std::string& written) : written_(written) {}

  void node(Node node) { written_.push_back(static_cast<char>(node)); }
  void number(std::size_t value);
  void text(std::string_view value);
  void key(Key value);

 private:
  std::string& written_;
};

class StructureReader {
 public:
  explicit StructureReader(std::string_view written) : rest_(written) {}

  Node node() { return static_cast<Node>(take(1).front()); }
  std::size_t number();
  std::string_view text() { return take(number()); }
  Key key();
  std::string_view take(std::size_t bytes);
  std::string_view rest() const { return rest_; }

 private:
  std::string_view rest_;
};

struct Outline {
  static Outline of_one_array(const Metadata& metadata);
  bool is_one_array() const { return structure.front() == static_cast<char>(Node::leaf); }

  // Of the structure, and of what `fit` compares in the leaves.
  std::uint64_t hash(Fit fit) const;
  // Such as "tree of 3 arrays", or as Metadata has it.
  std::string describe() const;
  // Of each leaf, such as "['layers'][0].bias".
  std::vector<std::string> paths() const;

  std::string write() const;
  static Outline read(std::string_view written);

  std::string structure;
  std::vector<Metadata> leaves;
};

// The first place at which a tree is not as wanted.
struct Difference {
  std::string path;
  std::string given;   // Such as "a list of 2", or "missing".
  std::string wanted;  // Such as "a float32 array of shape (2,)", or "nothing there".
};

// Pairs leaves by their paths, so the order of a dict's keys does not count. Nor does the class of
// a dict, or whether a sequence is a list or a tuple. If there is no difference, `order` gets the
// index in `given` of each leaf of `wanted`.
std::optional<Difference> match(const Outline& given, const Outline& wanted, Fit fit,
                                std::vector<std::size_t>& order);

}  // namespace troupe::python
