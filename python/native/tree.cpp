#include "tree.h"

#include <fmt/format.h>
#include <nanobind/stl/string_view.h>

#include <map>
#include <numeric>

#include "base/error.h"
#include "slabs.h"

namespace troupe::python {
namespace {

nb::object tree_helper(const char* name) {
  return nb::module_::import_("troupe._trees").attr(name);
}

std::string_view text_of(nb::handle string) {
  Py_ssize_t size = 0;
  const char* text = PyUnicode_AsUTF8AndSize(string.ptr(), &size);
  if (text == nullptr) throw nb::python_error();
  return {text, static_cast<std::size_t>(size)};
}

bool is_named_tuple(nb::handle x) {
  return PyTuple_Check(x.ptr()) && !PyTuple_CheckExact(x.ptr()) && nb::hasattr(x, "_fields");
}

// Takes a tree apart, without looking into its leaves. It walks a copy of each container, since
// any Python code could change the original.
class Flattener {
 public:
  Flattener(nb::handle tree, std::string_view noun) : noun_(noun) { add(tree, 0); }

  Outline outline;  // Only the structure.
  std::vector<nb::object> leaves;
  std::vector<nb::object> originals;

 private:
  static constexpr int most_levels = 64;

  void add(nb::handle x, int level) {
    if (x.is_none() && level > 0) return writer_.node(Node::none);
    if (!is_container(x)) {
      writer_.node(Node::leaf);
      return leaves.push_back(nb::borrow(x));
    }
    if (level == most_levels) {
      fail(ErrorClass::argument, "{} contains itself, or has over {} levels; flatten it", noun_,
           most_levels);
    }
    PyDict_Check(x.ptr()) ? add_dict(x, level + 1) : add_sequence(x, level + 1);
  }

  void add_dict(nb::handle x, int level) {
    const bool is_ordered =
        !PyDict_CheckExact(x.ptr()) &&
        nb::isinstance(x, nb::module_::import_("collections").attr("OrderedDict"));
    nb::dict items;
    if (PyDict_Merge(items.ptr(), x.ptr(), 1) < 0) throw nb::python_error();
    writer_.node(is_ordered ? Node::ordered_dict : Node::dict);
    writer_.number(items.size());
    originals.push_back(nb::borrow(x));
    for (const auto& [key, value] : items) {
      add_key(key);
      add(value, level);
    }
  }

  void add_key(nb::handle key) {
    originals.push_back(nb::borrow(key));
    if (PyUnicode_Check(key.ptr())) return writer_.key({text_of(key)});
    const nb::object literal =
        PyLong_CheckExact(key.ptr()) ? nb::repr(key) : tree_helper("write_key")(key);
    if (!literal.is_none()) return writer_.key({text_of(literal), false});
    fail(ErrorClass::type,
         "{} has the key {:.100}, but keys must be strings, integers or tuples of those", noun_,
         nb::repr(key).c_str());
  }

  void add_sequence(nb::handle x, int level) {
    const nb::tuple items(x);
    if (!is_named_tuple(x)) {
      writer_.node(PyList_Check(x.ptr()) ? Node::list : Node::tuple);
      writer_.number(items.size());
      for (const nb::handle item : items) add(item, level);
      return;
    }
    const nb::handle type = x.type();
    const nb::tuple fields(type.attr("_fields"));
    writer_.node(Node::named_tuple);
    writer_.text(text_of(nb::str("{0.__module__}:{0.__qualname__}").format(type)));
    writer_.number(items.size());
    originals.push_back(nb::borrow(x));
    for (std::size_t index = 0; index < items.size(); ++index) {
      add_key(nb::object(fields[index]));
      add(nb::object(items[index]), level);
    }
  }

  std::string_view noun_;
  StructureWriter writer_{outline.structure};
};

// The reverse. With no originals, keys and classes come from the structure.
class Rebuilder {
 public:
  Rebuilder(std::string_view structure, std::span<const Array> leaves,
            std::span<const nb::object> originals)
      : reader_(structure), leaves_(leaves), originals_(originals) {}

  nb::object next() {
    const Node node = reader_.node();
    if (node == Node::leaf) return leaves_[leaf_count_++].result();
    if (node == Node::none) return nb::none();
    if (node == Node::list || node == Node::tuple) {
      nb::list items;
      for (std::size_t count = reader_.number(); count > 0; --count) items.append(next());
      return node == Node::list ? nb::object(items) : nb::object(nb::tuple(items));
    }
    const nb::object model = originals_.empty() ? nb::none() : originals_[original_count_++];
    const std::string_view name = node == Node::named_tuple ? reader_.text() : "";
    nb::dict items;
    for (std::size_t count = reader_.number(); count > 0; --count) {
      const nb::object key = next_key();
      items[key] = next();
    }
    if (node == Node::named_tuple) return tree_helper("named_tuple_like")(model, name, items);
    if (node == Node::dict && (model.is_none() || PyDict_CheckExact(model.ptr()))) return items;
    return tree_helper("dict_like")(model, items);
  }

 private:
  nb::object next_key() {
    const Key key = reader_.key();
    if (!originals_.empty()) return originals_[original_count_++];
    return key.is_string ? nb::cast(key.text) : tree_helper("read_key")(key.text);
  }

  StructureReader reader_;
  std::span<const Array> leaves_;
  std::span<const nb::object> originals_;
  std::size_t leaf_count_ = 0;
  std::size_t original_count_ = 0;
};

// The object in `neighbour` for each leaf of `wanted`.
std::vector<nb::object> neighbours_for(const Outline& wanted, nb::handle neighbour) {
  if (!is_container(neighbour)) return {wanted.leaves.size(), nb::borrow(neighbour)};
  Flattener flat(neighbour, "x");
  if (flat.outline.structure == wanted.structure) return std::move(flat.leaves);
  std::map<std::string, nb::object> by_path;
  for (std::size_t index = 0; const std::string& path : flat.outline.paths())
    by_path.emplace(path, flat.leaves[index++]);
  std::vector<nb::object> found;
  for (const std::string& path : wanted.paths())
    found.push_back(by_path.try_emplace(path, nb::none()).first->second);
  return found;
}

}  // namespace

bool is_list_of_parts(nb::handle x) {
  return is_container(x) && !PyDict_Check(x.ptr()) && !is_named_tuple(x);
}

Tree::Tree(nb::handle object, Array::Use use, std::string_view noun) : object_(nb::borrow(object)) {
  Flattener flat(object, noun);
  outline_ = std::move(flat.outline);
  originals_ = std::move(flat.originals);
  leaves_.reserve(flat.leaves.size());
  outline_.leaves.reserve(flat.leaves.size());
  try {
    for (const nb::object& leaf : flat.leaves)
      outline_.leaves.push_back(leaves_.emplace_back(leaf, use).metadata());
  } catch (const Error& error) {
    fail(error.error_class(), "at {}{}, {}", noun, outline_.paths()[leaves_.size()], error.what());
  }
  begin_order();
}

Tree::Tree(Array&& only) : outline_(Outline::of_one_array(only.metadata())) {
  leaves_.push_back(std::move(only));
  begin_order();
}

Tree::Tree(const Outline& wanted, const Tree& model) : outline_(wanted), model_(&model) {
  std::vector<nb::object> neighbours;
  neighbours.reserve(model.size());
  for (const Array& leaf : model.leaves_) neighbours.push_back(nb::borrow(leaf.object()));
  make_leaves(neighbours);
}

Tree::Tree(Outline wanted, nb::handle neighbour) : outline_(std::move(wanted)) {
  const std::vector<nb::object> neighbours = neighbours_for(outline_, neighbour);
  for (std::size_t index = 0; index < neighbours.size(); ++index)
    Array::follow(neighbours[index], outline_.leaves[index]);
  make_leaves(neighbours);
}

void Tree::make_leaves(std::span<const nb::object> neighbours) {
  leaves_.reserve(neighbours.size());
  if (outline_.is_one_array()) {
    leaves_.emplace_back(outline_.leaves.front(), neighbours.front());
  } else {
    Slabs slabs;
    for (const Metadata& wanted : outline_.leaves) {
      if (Array::suits_slab(wanted)) slabs.expect(wanted.bytes());
    }
    for (std::size_t index = 0; const Metadata& wanted : outline_.leaves)
      leaves_.push_back(Array::fresh_leaf(wanted, neighbours[index++], slabs));
  }
  begin_order();
}

void Tree::begin_order() {
  order_.resize(leaves_.size());
  std::iota(order_.begin(), order_.end(), 0);
}

void Tree::reorder(std::span<const std::size_t> positions) {
  const std::vector<std::size_t> before = order_;
  std::ranges::transform(positions, order_.begin(), [&](std::size_t old) { return before[old]; });
}

nb::object Tree::result() const {
  if (object_) return object_;
  return Rebuilder(outline_.structure, leaves_, (model_ != nullptr ? model_ : this)->originals_)
      .next();
}

}  // namespace troupe::python
