#pragma once

#include <vector>

#include "array.h"
#include "outline.h"

namespace troupe::python {

// Whether it is a dict, a list or a tuple, and so a tree of more than one node.
inline bool is_container(nb::handle x) {
  return (PyType_GetFlags(Py_TYPE(x.ptr())) &
          (Py_TPFLAGS_DICT_SUBCLASS | Py_TPFLAGS_LIST_SUBCLASS | Py_TPFLAGS_TUPLE_SUBCLASS)) != 0;
}

// For a call that gives each rank a part: whether `x` lists those. Any other tree has each of its
// leaves cut into parts.
bool is_list_of_parts(nb::handle x);

// A Python tree of arrays (outline.h), flattened. As with an Array, making and destroying one take
// the GIL, and so does `result`.
class Tree {
 public:
  // `noun` is the argument's name.
  Tree(nb::handle object, Array::Use use, std::string_view noun);
  // This one does not need the GIL.
  explicit Tree(Array&& only);
  // A fresh one with the structure, the classes and the devices of `model`, which must outlive it.
  Tree(const Outline& wanted, const Tree& model);
  // A fresh one whose leaves are of the kind of `neighbour`, and where it is. If that is a tree,
  // each leaf follows the one that has its path, if any.
  Tree(Outline wanted, nb::handle neighbour);

  const Outline& outline() const { return outline_; }
  // In the outline's order.
  std::span<Array> leaves() { return leaves_; }
  std::size_t size() const { return leaves_.size(); }

  // Leaves travel in an order that the ranks share, which is at first the outline's.
  const Array& at(std::size_t position) const { return leaves_[order_[position]]; }
  const std::vector<std::size_t>& order() const { return order_; }
  // Takes the order of `wanted`, unless they differ.
  std::optional<Difference> line_up_with(const Outline& wanted, Fit fit) {
    return match(outline_, wanted, fit, order_);
  }
  // Position i gets the leaf that was at `positions[i]`.
  void reorder(std::span<const std::size_t> positions);

  // What the caller gets once it has been filled.
  nb::object result() const;

 private:
  void make_leaves(std::span<const nb::object> neighbours);
  void begin_order();

  nb::object object_;  // Null if it is fresh, or was made of an Array.
  Outline outline_;
  std::vector<Array> leaves_;
  std::vector<std::size_t> order_;
  // Its dicts, their keys and its named tuples, in the structure's order.
  std::vector<nb::object> originals_;
  const Tree* model_ = nullptr;
};

}  // namespace troupe::python
