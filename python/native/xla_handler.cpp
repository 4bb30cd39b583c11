// The handler runs without the GIL, on one of XLA's threads or on the thread that has called the
// compiled function. XLA frees the buffers when it returns, so unlike a Request it always waits for
// its task to end.
#include "xla_handler.h"

#include <nanobind/stl/string.h>

#include <map>

#include "collective.h"
#include "long_wait.h"
#include "xla_transfer.h"

namespace troupe::python {
namespace xla {
namespace {

constexpr std::chrono::milliseconds time_without_python{250};
// JAX takes over 100 us to dispatch a function, so ranks often arrive that far apart. A rank that
// yielded so soon would lose a whole time slice to any other process on its CPU.
constexpr std::chrono::microseconds least_spin{500};

constinit nb::handle wait_for_dispatched;  // From _jax_primitive.py. It is never released.

// The communicators that compiled code can name, guarded by the engine's lock.
//
// A key counts from one in each process, and is a constant in the code. So an executable from the
// persistent cache has the key that this process has just traced, and means this process's
// communicator. Nothing says when JAX has run an executable for the last time, so a communicator
// stays here until it has failed.
struct Registry {
  std::int64_t last_key = 0;
  std::map<std::int64_t, std::shared_ptr<Channel>> channels;
};

Registry& registry() {
  static auto& only = *new Registry;
  return only;
}

std::int64_t key_of(const Comm& comm) {
  std::vector<std::shared_ptr<Channel>> unused;  // They must be destroyed outside the engine.
  return in_engine("troupe.jax", [&](Process& /*process*/) {
    auto& [last_key, channels] = registry();
    for (const auto& [key, channel] : channels)
      if (channel == comm.channel) return key;
    for (auto& [key, channel] : channels) {
      // A handler that is running has a share, so it is never the last owner.
      if (channel.use_count() == 1 && channel->members.failure() != nullptr)
        unused.push_back(std::move(channel));
    }
    std::erase_if(channels, [](const auto& entry) { return entry.second == nullptr; });
    channels[++last_key] = comm.channel;
    return last_key;
  });
}

std::string title_of(std::string_view call, const Channel& channel, std::string_view failure) {
  if (failure.find(channel.name()) != std::string_view::npos) return std::string(call);
  return fmt::format("{} on {}", call, channel.name());
}

void raise_any_failure(const Comm& comm, const std::string& call) {
  const std::optional failure = in_engine(call, [&](Process& /*process*/) {
    const Failure* found = comm.channel->members.failure();
    return found != nullptr ? std::optional(*found) : std::nullopt;
  });
  if (failure)
    raise(title_of(call, *comm.channel, failure->text), failure->error(), failure->lost_rank);
}

// XLA can carry only a text, so Python's main thread is asked to raise the exception itself.
void raise_later(const nb::python_error& error) {
  const auto restore = [](void* exception) {
    const nb::object owned = nb::steal(static_cast<PyObject*>(exception));
    PyErr_SetObject(owned.type().ptr(), owned.ptr());
    return -1;
  };
  Py_AddPendingCall(restore, error.value().inc_ref().ptr());
}

// Looks for Ctrl-C, and shows the wait to the deadlock detector. Call it without the engine's lock.
void wait_long(const Communicator& members, const char* call, const Dependency& dependency,
               const Task& task) {
  const nb::gil_scoped_acquire gil;
  if (!gil) return;  // The interpreter is ending.
  Progress& progress = members.engine().progress;
  try {
    LongWait long_wait(call, false, [&](Dependencies& all) { all.push_back(dependency); });
    for (bool is_done = false; !is_done;) {
      long_wait.look_at_threads();
      if (PyErr_CheckSignals() != 0) throw nb::python_error();
      const InEngine in_engine;
      is_done = progress.wait_until([&] { return task.is_done(); }, WaitPolicy(),
                                    progress.now() + LongWait::turn);
    }
  } catch (const nb::python_error& error) {
    const std::string text =
        fmt::format("rank {} was interrupted in {} by {}, so this communicator has failed",
                    members.rank(), call, describe_exception(error.value()));
    raise_later(error);
    const InEngine in_engine;
    members.revoke({ErrorClass::other, text});
  }
}

// Runs it as the communicator's next collective. It has the lock as it returns or throws.
void run(Channel& channel, const Call& call, std::optional<EngineLock::Held>& held) {
  Progress& progress = channel.members.engine().progress;
  const std::function<std::string()> describe = [&call] { return std::string(call.description); };
  CallSignature signature = signature_for(call.kind->name);
  signature.set_described_data(call.digest, describe);
  collectives::FirstError first_error;
  ++channel.collective_count;
  Team team = collectives::begin(channel.members, first_error, signature);
  if (call.kind->collective != Collective::neighborhood &&
      is_worth_a_turn(team, call.input_bytes()))
    team.use_areas(team.communicator_areas());
  const Task task =
      start_in_turn(team, [&](const Team& ready) { return transfer(ready, channel, call); });
  const auto is_done = [&] { return task.is_done(); };
  WaitPolicy policy = progress.wait_policy();
  if (policy.spin.count() > 0) policy.spin = std::max(policy.spin, least_spin);
  if (!is_done() && !progress.wait_until(is_done, policy, progress.now() + time_without_python)) {
    held.reset();
    std::exception_ptr trouble;
    try {
      wait_long(channel.members, call.kind->name, team.dependency(), task);
    } catch (const std::exception&) {
      trouble = std::current_exception();
    }
    held.emplace(progress.lock());
    progress.wait_until(is_done);
    if (trouble) std::rethrow_exception(trouble);
  }
  task.rethrow_failure();
  if (first_error) std::rethrow_exception(first_error);
}

// Returns the text of its error, if it has one.
std::optional<std::string> serve(const Call& call) {
  const std::string_view name = call.kind->name;
  if (is_forked_child())
    return fmt::format("{}: this process was forked from one that uses Troupe", name);
  Process& process = Process::get();
  std::optional<EngineLock::Held> held(std::in_place, process.engine.progress.lock());
  const auto found = registry().channels.find(call.key);
  if (found == registry().channels.end()) {
    return fmt::format(
        "{}: this function was compiled for a communicator that has since failed or been closed; "
        "pass the new one as an argument, so that it is compiled again",
        name);
  }
  const std::shared_ptr<Channel> channel = found->second;
  const Communicator& members = channel->members;
  if (members.failure() == nullptr) {
    Tracer* tracer = process.engine.tracer.get();
    const std::uint64_t span = tracer != nullptr ? tracer->begin(call.kind->name) : 0;
    std::optional<Error> error;
    try {
      run(*channel, call, held);
    } catch (const std::exception&) {
      error = as_error(std::current_exception());
    }
    if (span != 0) {
      tracer->declare(call.input_bytes());
      tracer->end(span);
    }
    if (!error) return std::nullopt;
    process.engine.progress.catch_up();  // To learn who was lost.
    // The others would wait for ever for a rank that has dropped out.
    members.revoke(
        {error->error_class(), fmt::format("on rank {}, {}", members.rank(), error->what())});
    if (members.failure() == nullptr) return fmt::format("{}: {}", name, error->what());
  }
  const Failure& failure = *members.failure();
  // Or the exit would report it again.
  if (failure.error_class == ErrorClass::not_same)
    process.diagnosis.mismatches.latest_finding.clear();
  if (failure.text.starts_with(fmt::format("{} on ", name))) return failure.text;
  return fmt::format("{}: {}", title_of(name, *channel, failure.text), failure.text);
}

Status* handle(CallFrame* frame) {
  if (Extension* extension = frame->prefix.extension;
      extension != nullptr && extension->type == Extension::metadata) {
    HandlerMetadata& metadata = *reinterpret_cast<MetadataExtension*>(extension)->metadata;
    metadata.version = {};
    metadata.traits = 0;
    return nullptr;
  }
  std::optional<std::string> text;
  try {
    text = serve(Call(*frame));
  } catch (const std::exception& error) {  // The engine has broken down.
    text = error.what();
  }
  if (!text) return nullptr;
  text->insert(0, "troupe.jax.");
  StatusArguments arguments{.message = text->c_str()};
  return frame->api->make_status(&arguments);
}

}  // namespace
}  // namespace xla

void wait_for_jax() {
  if (xla::wait_for_dispatched && !is_forked_child()) xla::wait_for_dispatched();
}

void define_xla_handler(nb::module_& module) {
  module.def("xla_handler", [](nb::object wait) {
    xla::wait_for_dispatched = wait.release();
    return nb::capsule(reinterpret_cast<void*>(&xla::handle));
  });
  module.def("xla_key", xla::key_of);
  module.def("raise_any_failure", xla::raise_any_failure);
}

}  // namespace troupe::python
