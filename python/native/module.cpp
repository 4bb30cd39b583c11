// troupe._core. Its signatures and documentation are in _core.pyi.
#include <nanobind/nanobind.h>
#include <nanobind/stl/map.h>
#include <nanobind/stl/optional.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/string_view.h>
#include <nanobind/stl/vector.h>

#include "calls.h"
#include "methods.h"
#include "mpi4py.h"
#include "runtime/membership.h"
#include "runtime/other_mpi.h"
#include "tf_function.h"
#include "transport/detector/queries.h"
#include "xla_handler.h"

namespace troupe::python {
namespace {

using namespace nb::literals;

// Arguments are converted here and not by nanobind, so that a collective knows when one is refused.
template <typename Parameter>
using Unconverted = nb::handle;

template <typename Parameter>
Parameter converted(nb::handle value) {
  if constexpr (std::is_same_v<Parameter, nb::handle>) {
    return value;
  } else {
    if (Parameter result{}; nb::try_cast(value, result)) return result;
    const char* due = std::is_same_v<Parameter, std::string_view> ? "a string"
                      : std::is_same_v<Parameter, Timeout>        ? "a number of seconds or None"
                      : std::is_same_v<Parameter, bool>           ? "True or False"
                      : std::is_same_v<Parameter, int>            ? "a 32-bit integer"
                                                                  : "an integer or None";
    fail(ErrorClass::type, "an argument is {:.100}, but must be {}", nb::repr(value).c_str(), due);
  }
}

// Runs work(form). If a collective raises before it has begun, the other members must know.
nb::object call_or_refuse(Form form, bool is_collective, Self self, const auto& work) {
  wait_for_jax();
  bool has_begun = false;
  form.has_begun = &has_begun;
  try {
    return as_call(form.name, [&] { return work(form); });
  } catch (const nb::python_error& error) {
    if (is_collective && !has_begun)
      as_call(form.name, [&] { refuse(form.name, self, error.value()); });
    throw;
  }
}

template <auto body, typename... Parameters>
void define_form(nb::class_<Comm>& type, nb::object (*)(Form, Self, Parameters...), Form form,
                 const auto&... arguments) {
  const std::string_view name = form.name;
  const bool is_collective = name.find("send") == name.npos && name.find("recv") == name.npos;
  const auto call = [=](const Comm& self, Unconverted<Parameters>... values) {
    return call_or_refuse(form, is_collective, self.channel, [&](Form ready) {
      if (is_in_tf_function() && !self.channel->is_private) {
        if (nb::object result = add_to_graph(form.name, self.channel, nb::make_tuple(values...)))
          return result;
      }
      return body(ready, self.channel, converted<Parameters>(values)...);
    });
  };
  const auto reject_arguments = [=](const Comm& self, const nb::args& given,
                                    const nb::kwargs& named) {
    return call_or_refuse(form, is_collective, self.channel, [&](Form /*ready*/) -> nb::object {
      fail(ErrorClass::type,
           "it cannot be called with {} positional arguments and the keywords {}; "
           "help(troupe.Communicator.{}) lists those that it takes",
           given.size(), nb::repr(nb::list(named.keys())).c_str(), form.name);
    });
  };
  type.def(form.name, call, arguments..., "timeout"_a = nb::none())
      .def(form.name, reject_arguments);
}

template <auto body>
void define_blocking(nb::class_<Comm>& type, const char* name, const auto&... arguments) {
  define_form<body>(type, body, {name, true}, arguments...);
}

// Defines the "i" form that has this name, and the call that lacks its first letter.
template <auto body>
void define(nb::class_<Comm>& type, const char* name, const auto&... arguments) {
  define_blocking<body>(type, name + 1, arguments...);
  define_form<body>(type, body, {name, false}, arguments...);
}

// Each of those ranks makes it for itself, with no exchange. `number` tells it from all others.
Comm subset(const Comm& self, const std::vector<int>& ranks, std::uint64_t number) {
  const Channel& parent = *self.channel;
  return in_engine("making a communicator", [&](Process& /*process*/) {
    const Communicator& all = parent.members;
    std::vector<PeerId> peers;
    peers.reserve(ranks.size());
    for (const int rank : ranks)
      peers.push_back(all.group().peer(parent.checked_rank(rank, "a rank")));
    const auto group = std::make_shared<const Group>(std::move(peers));
    const Communicator part(
        all.world(), group,
        derive_context(internal_context(all.context(), InternalUse::group), number));
    return Comm{Channel::open(part, {parent.name(), group}, parent.is_private, &parent)};
  });
}

void define_communicator(nb::module_& module) {
  nb::class_<Comm> type(module, "Communicator");
  type.def_prop_ro("rank", [](const Comm& self) { return self.channel->members.rank(); })
      .def_prop_ro("size", [](const Comm& self) { return self.channel->members.size(); })
      .def("mpi4py", [](const Comm& self) { return to_mpi4py(*self.channel); })
      .def(
          "shrink",
          [](const Comm& self, Timeout timeout) {
            wait_for_jax();
            return as_call("shrink", [&] { return shrink(self.channel, timeout); });
          },
          nb::kw_only(), "timeout"_a = nb::none())
      .def(
          "abort",
          [](const Comm& self, nb::handle reason) {
            const nb::object text = nb::module_::import_("troupe._errors").attr("shorten")(reason);
            as_call("abort", [&] { self.channel->abort(nb::cast<std::string_view>(text)); });
          },
          "reason"_a.none())
      .def("__enter__", [](nb::handle self) { return nb::borrow(self); })
      .def(
          "__exit__",
          [](const Comm& self, nb::handle /*type*/, nb::handle exception, nb::handle /*trace*/) {
            const nb::object errors = nb::module_::import_("troupe._errors");
            if (is_forked_child() || !nb::cast<bool>(errors.attr("is_fault")(exception))) return;
            as_call("abort", [&] { self.channel->abort(describe_exception(exception)); });
          },
          nb::arg().none(), nb::arg().none(), nb::arg().none())
      .def("_subset", subset)
      .def("_refuse",
           [](const Comm& self, nb::handle exception) {
             wait_for_jax();
             as_call("a collective", [&] { refuse("a collective", self.channel, exception); });
           })
      .def_prop_ro("_collective_count",
                   [](const Comm& self) { return self.channel->collective_count; })
      .def_prop_ro("_world_number",
                   [](const Comm& self) { return self.channel->members.world().number; })
      .def("_count_calls_from",
           [](const Comm& self, const MethodCalls::Mark& mark) {
             in_engine("joining a world", [&](Process& process) {
               if (const auto& history = self.channel->members.record()->skip_history)
                 process.diagnosis.skips.count_from(*history, mark);
             });
           })
      .def("__repr__",
           [](const Comm& self) {
             const Channel& channel = *self.channel;
             return fmt::format("<troupe.Communicator: rank {} of {} in {}>",
                                channel.members.rank(), channel.members.size(), channel.name());
           })
      .def("__reduce__", [](const Comm& /*self*/) {
        throw nb::type_error(
            "a communicator belongs to its process, and cannot be pickled; call troupe.world() in "
            "each member");
      });

  const auto x = "x"_a.none();
  const auto out = "out"_a = nb::none();
  const auto root = "root"_a.none() = 0;
  const auto op = "op"_a.none() = "sum";
  const auto tag = "tag"_a = 0;
  const auto source = "source"_a.none();
  const auto concat = "concat"_a.none() = false;
  const nb::kw_only named;
  define<send>(type, "isend", x, "dest"_a, tag, named);
  define<receive>(type, "irecv", source, tag, named, out);
  define<send_and_receive>(type, "isendrecv", x, "dest"_a, source, tag, named, out);
  define<barrier>(type, "ibarrier", named);
  define<broadcast>(type, "ibcast", "x"_a = nb::none(), root, named, out);
  define<scatter>(type, "iscatter", "x"_a = nb::none(), root, named, out);
  define<gather>(type, "igather", x, root, named, concat, out);
  define<allgather>(type, "iallgather", x, named, concat, out);
  define<alltoall>(type, "ialltoall", x, named, out);
  define<reduce>(type, "ireduce", x, op, root, named, out);
  define<allreduce>(type, "iallreduce", x, op, named, out);
  define<reduce_scatter>(type, "ireduce_scatter", x, op, named, out);
  define<split>(type, "isplit", "color"_a.none(), "key"_a = 0, named);
  define<duplicate>(type, "idup", named);
  define_blocking<send_object>(type, "send_object", "obj"_a.none(), "dest"_a, tag, named);
  define_blocking<receive_object>(type, "recv_object", source, tag, named);
  define_blocking<broadcast_object>(type, "bcast_object", "obj"_a = nb::none(), root, named);
  define_blocking<allgather_object>(type, "allgather_object", "obj"_a.none(), named);
}

void define_request(nb::module_& module) {
  nb::class_<RequestHandle>(module, "Request")
      .def(
          "wait", [](RequestHandle& self, Timeout timeout) { return self.request->wait(timeout); },
          "timeout"_a = nb::none())
      .def("done",
           [](RequestHandle& self) {
             return as_call("done", [&] { return self.request->is_done(); });
           })
      .def_prop_ro("source", [](RequestHandle& self) { return self.request->source; })
      .def("__await__",
           [](nb::handle self) {
             return nb::module_::import_("troupe._completion")
                 .attr("finish")(self)
                 .attr("__await__")();
           })
      .def("_seconds_left", [](RequestHandle& self) { return self.request->seconds_left(); })
      .def("_when_done",
           [](RequestHandle& self, nb::object call) { self.request->watch(std::move(call)); })
      .def("cancel",
           [](RequestHandle& self) { as_call("cancel", [&] { self.request->cancel(); }); })
      .def_static(
          "__class_getitem__", [](nb::handle /*result*/) { return nb::type<RequestHandle>(); },
          nb::arg().none());
  module.def("completion_descriptor", Request::completion_descriptor);
  module.def("complete_all", Request::complete_all);
}

// Python may drop it on any thread, and in a forked child.
struct MembershipHandle {
  struct Destroy {
    void operator()(Membership* membership) const {
      if (is_forked_child()) return;
      const InEngine entered(InEngine::Unchecked{});
      delete membership;
    }
  };

  std::unique_ptr<Membership, Destroy> membership;
};

std::optional<Comm> connect(MembershipHandle& self, int size,
                            const std::map<int, std::string>& cards, std::uint64_t token,
                            const std::string& name) {
  return in_engine("joining a world", [&](Process& /*process*/) -> std::optional<Comm> {
    const std::optional<Communicator> members = self.membership->connect(size, cards, token);
    if (!members) return std::nullopt;
    return Comm{Channel::open(*members, {name, members->shared_group()}, true)};
  });
}

Comm open_world(const Communicator& everyone, const std::string& name, bool is_private) {
  Comm opened{Channel::open(everyone, {name}, is_private)};
  opened.channel->is_whole_world = true;
  return opened;
}

void define_worlds(nb::module_& module) {
  nb::class_<MembershipHandle>(module, "Member")
      .def(
          "__init__",
          [](MembershipHandle* self, bool is_private, const MembershipHandle* predecessor) {
            using enum Membership::Purpose;
            free_unused_handles();
            new (self) MembershipHandle{in_engine("joining a world", [&](Process& process) {
              return decltype(self->membership)(
                  new Membership(process, is_private ? library : program,
                                 predecessor != nullptr ? predecessor->membership.get() : nullptr));
            })};
          },
          "is_private"_a, "predecessor"_a.none() = nb::none())
      .def_prop_ro("card", [](const MembershipHandle& self) { return self.membership->card(); })
      .def("join",
           [](MembershipHandle& self, const std::vector<std::string>& cards,
              const std::string& name) {
             return in_engine("joining a world", [&](Process& /*process*/) -> std::optional<Comm> {
               if (!self.membership->join(cards)) return std::nullopt;
               return open_world(self.membership->everyone(), name, self.membership->is_private());
             });
           })
      .def("connect", connect)
      .def("can_connect",
           [](const MembershipHandle& self, int rank, const std::string& card) {
             return in_engine("joining a world", [&](Process& /*process*/) {
               return self.membership->can_connect(rank, card);
             });
           })
      .def("disconnect",
           [](MembershipHandle& self, int rank, const std::string& reason) {
             in_engine("closing a connection", [&](Process& process) {
               process.engine.faults.report(self.membership->world(),
                                            {ErrorClass::communicator, reason, rank});
             });
           })
      .def("make_connections",
           [](MembershipHandle& self) {
             in_engine("joining a world",
                       [&](Process& /*process*/) { self.membership->make_connections(); });
           })
      .def("take_over",
           [](MembershipHandle& self, MembershipHandle& predecessor, const std::string& reason) {
             in_engine("reforming a world", [&](Process& /*process*/) {
               self.membership->take_over(*predecessor.membership, reason);
             });
           })
      .def("abandon",
           [](MembershipHandle& self, const std::string& reason) {
             in_engine("leaving a world",
                       [&](Process& /*process*/) { self.membership->abandon(reason); });
           })
      .def("leave", [](MembershipHandle& self, double timeout) {
        wait_for_jax();
        in_engine("closing a world", [&](Process& /*process*/) {
          self.membership->leave(deadline_after(timeout));
          World& world = self.membership->world();
          if (world.state == World::State::open) Channel::close_all_in(world);
        });
      });
  module.def("refuse_other_mpi",
             [](std::string_view call) { as_call(call, refuse_other_running_mpi); });
  module.def("launched_world", [](const std::string& name) {
    return in_engine("troupe.world", [&](Process& process) {
      process.initialize_for_script();
      return open_world(process.everyone(), name, false);
    });
  });
}

void define_status(nb::module_& module) {
  module.def("ask_members", [](const std::map<int, std::string>& texts) {
    std::map<int, Card> cards;
    for (const auto& [rank, text] : texts) cards[rank] = card_from_text(text);
    Answers answers;
    {
      const nb::gil_scoped_release released;
      answers = query_members(cards);
    }
    nb::dict result;
    for (const auto& [rank, answer] : answers)
      result[nb::int_(rank)] = nb::bytes(answer.data(), answer.size());
    return result;
  });
  module.def("report_status", [](int size, const std::map<int, nb::bytes>& answers) {
    std::map<int, WaitState> ranks;
    for (const auto& [rank, answer] : answers)
      ranks[rank] = read_answer({answer.c_str(), answer.size()});
    for (int rank = 0; rank < size; ++rank)
      ranks.try_emplace(rank, WaitState{.absence = "lost, or has left the world"});
    return report_status(ranks);
  });
}

}  // namespace
}  // namespace troupe::python

NB_MODULE(_core, module) {
  // Requests and worlds may rightly outlive the interpreter.
  nanobind::set_leak_warnings(false);
  module.attr("version") = TROUPE_VERSION;
  module.def("item_bytes", [](std::string_view name) {
    const auto* dtype = troupe::python::Dtype::named(name);
    return dtype != nullptr ? std::optional(dtype->bytes) : std::nullopt;
  });
  troupe::python::define_methods(module);
  troupe::python::define_communicator(module);
  troupe::python::define_request(module);
  troupe::python::define_worlds(module);
  troupe::python::define_status(module);
  troupe::python::define_xla_handler(module);
}
