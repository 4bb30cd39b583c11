// The collectives on pickled objects. Each takes two rounds: the pickles, and then whether every
// rank could load them. The pickling itself is in _objects.py.
#include <nanobind/stl/string.h>

#include "collective.h"

namespace troupe::python {
namespace {

struct Strings {
  std::string own;
  std::string joined;
  std::vector<std::size_t> starts{0};
};

Task allgather_strings(Request& request, Team team, Strings& strings) {
  const std::size_t own_size = strings.own.size();
  std::vector<std::size_t> sizes(static_cast<std::size_t>(team.size()));
  Operation first{.collective = Collective::allgather,
                  .input = {&own_size, sizeof own_size},
                  .output = std::as_bytes(std::span(sizes))};
  co_await perform(request, team, std::move(first));
  if (team.has_failed()) co_return;
  for (const std::size_t size : sizes) strings.starts.push_back(strings.starts.back() + size);
  strings.joined.resize(strings.starts.back());
  if (strings.joined.empty()) co_return;
  Operation second{.collective = Collective::allgather,
                   .input = buffer_of(strings.own),
                   .output = buffer_of(strings.joined)};
  second.parts = std::make_unique<collectives::Parts>();
  second.parts->starts = strings.starts;
  co_await perform(request, team, std::move(second));
}

// Returns a list of the root's bytes, or with no root of every rank's. It shortens `timeout`.
nb::object share_bytes(Form form, Self self, std::uint64_t round, nb::handle bytes,
                       std::optional<int> root, Timeout& timeout) {
  const auto request = new_collective(form, self, timeout);
  const auto strings = std::make_shared<Strings>();
  const auto own = nb::borrow<nb::bytes>(bytes);
  strings->own.assign(own.c_str(), own.size());
  request->make_result = [strings, root] {
    nb::list all;
    if (root) all.append(nb::bytes(strings->own.data(), strings->own.size()));
    const std::vector<std::size_t>& starts = strings->starts;
    for (std::size_t rank = 0; rank + 1 < starts.size(); ++rank)
      all.append(nb::bytes(strings->joined.data() + starts[rank], starts[rank + 1] - starts[rank]));
    return all;
  };
  CallSignature signature = signature_for(form.name, root);
  signature.call += round;
  nb::object all =
      run_collective(*request, form, signature, [=, &running = *request](const Team& team) {
        return root ? broadcast_string(running, team, strings->own, *root)
                    : allgather_strings(running, team, *strings);
      });
  timeout = request->seconds_left();
  return all;
}

// Returns a list, as `share_bytes` does.
nb::object share_objects(Form form, Self self, Any object, std::optional<int> root,
                         Timeout timeout) {
  const nb::object exchange = new_exchange(form, self);
  const nb::object own = !root || root == self->members.rank() ? exchange.attr("pack")(object)
                                                               : nb::object(nb::bytes(""));
  const nb::object packed = share_bytes(form, self, 0, own, root, timeout);
  exchange.attr("check_packed")(*packed);

  *form.has_begun = false;  // If Ctrl-C comes now, the others must not wait for the second round.
  nb::object failure = nb::bytes("");
  for (int source = root.value_or(0); const nb::handle each : packed) {
    if (nb::len(failure) == 0) failure = exchange.attr("unpack")(each, source++);
  }
  exchange.attr("check_unpacked")(*share_bytes(form, self, 1, failure, std::nullopt, timeout));
  return exchange.attr("objects");
}

}  // namespace

nb::object new_exchange(Form form, Self self) {
  return nb::module_::import_("troupe._objects").attr("Exchange")(form.name, self->members.rank());
}

nb::object broadcast_object(Form form, Self self, Any object, int root, Timeout timeout) {
  return share_objects(form, self, object, self->checked_rank(root, "root"), timeout)[0];
}

nb::object allgather_object(Form form, Self self, Any object, Timeout timeout) {
  return share_objects(form, self, object, std::nullopt, timeout);
}

}  // namespace troupe::python
