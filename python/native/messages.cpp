// Sending and receiving arrays. The program's tag matches only the header. A payload that does not
// fit in it follows under a number that the header gives, so payloads may go in any order. A tree
// has two payloads: its outline, and then all of its leaves.
#include <fmt/format.h>

#include <cstring>

#include "array_header.h"
#include "calls.h"
#include "fusion.h"

namespace troupe::python {
namespace {

// Requests that start when they are enlisted, and that the task must await.
class Requests : public std::suspend_always {
 public:
  explicit Requests(const Communicator& members) : members_(members) {}

  template <typename Kind>
  Kind& enlist(Kind& request) {
    request.join = &join_;
    ++join_.pending;
    return request;
  }

  bool await_ready() const { return join_.pending == 0; }
  void await_suspend(std::coroutine_handle<> task) { join_.task = task; }
  void await_resume() {
    join_.task = {};
    if (join_.has_failed) throw members_.failure()->error();
  }

 private:
  const Communicator& members_;
  Join join_;
};

int checked_tag(int tag) {
  if (tag < 0) fail(ErrorClass::tag, "tag is {}, but must be 0 or more", tag);
  return tag;
}

// Gives the header the number of the next payload.
int number_payload(Channel& channel, ArrayHeader& header) {
  const auto number = static_cast<int>(channel.payload_count++ & 0x7fffffff);
  std::memcpy(header.after_metadata(sizeof number).data(), &number, sizeof number);
  return number;
}

int payload_number_in(ArrayHeader& header) {
  int number = 0;
  std::memcpy(&number, header.after_metadata(sizeof number).data(), sizeof number);
  return number;
}

Task send_array(Request& request, int destination, int tag) {
  Channel& channel = *request.channel;
  const Array& array = *request.input;
  ArrayHeader header;
  const std::size_t metadata_bytes = header.write(array.metadata());
  Requests requests(channel.members);
  SendRequest first;
  if (header.has_room_for(array.metadata())) {
    array.buffer.read(0, header.after_metadata(array.buffer.size()));
    channel.members.start_send(requests.enlist(first), destination, tag,
                               {header.bytes.data(), metadata_bytes + array.buffer.size()});
    co_return co_await requests;
  }
  const int number = number_payload(channel, header);
  const Task streams = request.await_streams();
  channel.members.start_send(requests.enlist(first), destination, tag,
                             {header.bytes.data(), metadata_bytes + sizeof number});
  try {
    co_await streams;
  } catch (const Error&) {
    request.first_error = std::current_exception();
  }
  if (request.first_error) co_return co_await requests;
  SendRequest second;
  channel.payloads.start_send(requests.enlist(second), destination, number, array.buffer);
  co_await requests;
}

Task send_tree(Request& request, int destination, int tag, std::string outline) {
  Channel& channel = *request.channel;
  ArrayHeader header;
  const std::size_t metadata_bytes =
      header.write(Metadata::of_bytes(Contents::outline, outline.size()));
  const int number = number_payload(channel, header);
  const Task streams = request.await_streams();
  Requests requests(channel.members);
  std::array<SendRequest, 3> sends;
  channel.members.start_send(requests.enlist(sends[0]), destination, tag,
                             {header.bytes.data(), metadata_bytes + sizeof number});
  channel.payloads.start_send(requests.enlist(sends[1]), destination, number, buffer_of(outline));
  std::optional<Fusion> fusion;
  Buffer leaves;
  try {
    co_await streams;
    fusion.emplace(request.pool(), request.input_trees, request.output_trees);
    leaves = fusion->join(pieces_of(request.own_input()), Fusion::Access::read);
  } catch (const std::exception&) {
    request.first_error = std::current_exception();
  }
  if (!request.first_error)
    channel.payloads.start_send(requests.enlist(sends[2]), destination, number, leaves);
  co_await requests;
}

Task receive_payload(Request& request, int number, Buffer place) {
  Channel& channel = *request.channel;
  Requests requests(channel.members);
  ReceiveRequest receive;
  channel.payloads.start_receive(requests.enlist(receive), request.source, number, place);
  co_await requests;
}

std::string misfit_for_object(const Request& request, const std::string& sent) {
  return fmt::format("rank {} sent a {}, which takes recv and not recv_object", request.source,
                     sent);
}

// Empty if the array or the pickle is what the receive has asked for.
std::string misfit_of(const Request& request, const Metadata& sent, Contents expected) {
  if (sent.contents == Contents::pickle && expected != sent.contents) {
    return fmt::format("rank {} sent a pickled object, which takes recv_object and not {}",
                       request.source, request.call);
  }
  if (sent.contents != expected) return misfit_for_object(request, sent.describe());
  if (request.output ? request.output->metadata().fits(sent) : request.output_trees.empty())
    return {};
  return fmt::format("rank {} sent a {}, but out is a {}", request.source, sent.describe(),
                     request.output ? request.output->metadata().describe()
                                    : request.output_trees.front().outline().describe());
}

Task receive_tree(Request& request, int number, std::size_t outline_bytes, Contents expected) {
  std::string written(outline_bytes, '\0');
  co_await receive_payload(request, number, buffer_of(written));
  const Outline outline = Outline::read(written);
  request.make_output_a_tree();
  if (expected == Contents::pickle) request.misfit = misfit_for_object(request, outline.describe());
  for (Tree& out : request.output_trees) {
    if (const auto found = out.line_up_with(outline, Fit::same_shape)) {
      request.misfit = fmt::format("out{} is {}, but rank {} sent {}", found->path, found->given,
                                   request.source, found->wanted);
    }
  }
  if (request.output_trees.empty() || !request.misfit.empty())
    co_await request.allocate_trees({&outline, 1});
  co_await request.await_streams();

  std::optional<Fusion> fusion;
  Buffer place;  // With nowhere to put the leaves, the sender must still be released.
  try {
    if (!request.first_error) {
      fusion.emplace(request.pool(), request.input_trees, request.output_trees);
      place = fusion->join(pieces_of(request.output_trees.front()), Fusion::Access::write);
    }
  } catch (const std::bad_alloc&) {
    request.first_error = std::current_exception();
  }
  co_await receive_payload(request, number, place);
  if (!request.first_error) fusion->finish();
}

// `expected` is a pickle, or else an array, which stands for a tree too.
Task receive_message(Request& request, int source, int tag, Contents expected) {
  Channel& channel = *request.channel;
  ArrayHeader header;
  Requests requests(channel.members);
  ReceiveRequest first;
  request.unmatched_receive = &first;
  channel.members.start_receive(requests.enlist(first), source, tag, header.whole());
  try {
    co_await requests;
    request.unmatched_receive = nullptr;
  } catch (const Error&) {
    request.unmatched_receive = nullptr;
    throw;
  }
  if (request.first_error) co_return;  // It has been cancelled.

  Metadata metadata;
  header.read(metadata);
  request.source = first.matched.source;
  if (metadata.contents == Contents::outline)
    co_return co_await receive_tree(request, payload_number_in(header), metadata.bytes(), expected);
  request.misfit = misfit_of(request, metadata, expected);
  if (!request.output || !request.misfit.empty()) co_await request.allocate(metadata);
  co_await request.await_streams();
  // With nowhere to put it, the sender must still be released.
  const Buffer place = request.first_error ? Buffer() : request.output->buffer;
  if (header.has_room_for(metadata)) co_return place.write(0, header.after_metadata(place.size()));
  co_await receive_payload(request, payload_number_in(header), place);
}

// A receive that is cancelled does not wait for the send, which stays queued.
Task receive_and_finish_sending(Request& request, int source, int tag, const Request& sending) {
  co_await receive_message(request, source, tag, Contents::array);
  if (request.first_error) co_return;
  request.dependency = sending.dependency;
  const Task& send = sending.task();
  co_await send;
  request.first_error = sending.first_error;
}

std::shared_ptr<Request> new_send(Form form, Self self, Any x, int dest, int tag, Timeout timeout) {
  self->checked_rank(dest, "dest");
  checked_tag(tag);
  auto request = std::make_shared<Request>(self, form.name, Request::Type::send, timeout);
  if (is_container(x)) {
    request->input_trees.emplace_back(x, Array::Use::input, "x");
  } else {
    request->input.emplace(x, Array::Use::input);
  }
  request->dependency = self->members.dependency_on(Dependency::Kind::send, dest, tag);
  return request;
}

nb::object run_send(Request& request, bool is_blocking, int dest, int tag) {
  if (request.input)
    return request.run(is_blocking, [&] { return send_array(request, dest, tag); });
  // Written here, where a refusal harms nobody.
  const std::string outline = request.own_input().outline().write();
  return request.run(is_blocking, [&] { return send_tree(request, dest, tag, outline); });
}

int checked_source(Self self, std::optional<int> source) {
  return source ? self->checked_rank(*source, "source") : any;
}

std::shared_ptr<Request> new_receive(Form form, Self self, int source, int tag, Any out,
                                     Timeout timeout) {
  checked_tag(tag);
  auto request = std::make_shared<Request>(self, form.name, Request::Type::receive, timeout);
  request->dependency = self->members.dependency_on(Dependency::Kind::receive, source, tag);
  request->may_allocate = true;  // Even with `out`, which may not fit.
  if (!out.is_none()) request->take_output(out);
  return request;
}

std::vector<Array*> arrays_in(std::optional<Array>& one, std::vector<Tree>& trees) {
  return one ? std::vector{&*one} : leaves_of(trees);
}

}  // namespace

nb::object send(Form form, Self self, Any x, int dest, int tag, Timeout timeout) {
  return run_send(*new_send(form, self, x, dest, tag, timeout), form.is_blocking, dest, tag);
}

nb::object receive(Form form, Self self, std::optional<int> source, int tag, Any out,
                   Timeout timeout) {
  const int from = checked_source(self, source);
  const auto request = new_receive(form, self, from, tag, out, timeout);
  return request->run(form.is_blocking,
                      [&] { return receive_message(*request, from, tag, Contents::array); });
}

nb::object send_and_receive(Form form, Self self, Any x, int dest, std::optional<int> source,
                            int tag, Any out, Timeout timeout) {
  const int from = checked_source(self, source);
  const auto sending = new_send(form, self, x, dest, tag, std::nullopt);
  const auto request = new_receive(form, self, from, tag, out, timeout);
  const Footprint written(arrays_in(request->output, request->output_trees));
  for (Array* input : arrays_in(sending->input, sending->input_trees)) {
    if (written.overlaps(*input)) *input = input->snapshot();
  }
  request->template_array = nb::borrow(x);
  request->companion = run_send(*sending, false, dest, tag);
  return request->run(form.is_blocking,
                      [&] { return receive_and_finish_sending(*request, from, tag, *sending); });
}

nb::object send_object(Form form, Self self, Any object, int dest, int tag, Timeout timeout) {
  const nb::object exchange = new_exchange(form, self);
  const nb::object packed = exchange.attr("pack")(object);
  const auto request = new_send(form, self, packed, dest, tag, timeout);
  request->input->mark_as_pickle();
  run_send(*request, true, dest, tag);
  return exchange.attr("check_packed")(packed);
}

nb::object receive_object(Form form, Self self, std::optional<int> source, int tag,
                          Timeout timeout) {
  const int from = checked_source(self, source);
  const auto request = new_receive(form, self, from, tag, nb::none(), timeout);
  const nb::object packed =
      request->run(true, [&] { return receive_message(*request, from, tag, Contents::pickle); });
  const nb::object exchange = new_exchange(form, self);
  exchange.attr("check_packed")(packed);
  exchange.attr("check_unpacked")(exchange.attr("unpack")(packed, request->source));
  return exchange.attr("objects")[0];
}

}  // namespace troupe::python
