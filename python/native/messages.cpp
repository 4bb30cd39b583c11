// Sending and receiving arrays. The program's tag matches only the header. A payload that does not
// fit in it follows under a number that the header gives, so payloads may go in any order.
#include <cstring>

#include "array_header.h"
#include "calls.h"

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
  const auto number = static_cast<int>(channel.payload_count++ & 0x7fffffff);
  std::memcpy(header.after_metadata(sizeof number).data(), &number, sizeof number);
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

Task receive_array(Request& request, int source, int tag) {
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
  if (!request.output || !request.output->metadata().fits(metadata))
    co_await request.allocate(metadata);
  co_await request.await_streams();
  // With nowhere to put it, the sender must still be released.
  const Buffer place = request.first_error ? Buffer() : request.output->buffer;
  if (header.has_room_for(metadata)) co_return place.write(0, header.after_metadata(place.size()));
  int number = 0;
  std::memcpy(&number, header.after_metadata(sizeof number).data(), sizeof number);
  ReceiveRequest second;
  channel.payloads.start_receive(requests.enlist(second), request.source, number, place);
  co_await requests;
}

}  // namespace

nb::object send(Form form, Self self, Any x, int dest, int tag, Timeout timeout) {
  self->checked_rank(dest, "dest");
  checked_tag(tag);
  const auto request = std::make_shared<Request>(self, form.name, Request::Type::send, timeout);
  request->input.emplace(x, Array::Use::input);
  request->dependency = self->members.dependency_on(Dependency::Kind::send, dest, tag);
  return request->run(form.is_blocking, [&] { return send_array(*request, dest, tag); });
}

nb::object receive(Form form, Self self, std::optional<int> source, int tag, Any out,
                   Timeout timeout) {
  const int from = source ? self->checked_rank(*source, "source") : any;
  checked_tag(tag);
  const auto request = std::make_shared<Request>(self, form.name, Request::Type::receive, timeout);
  request->dependency = self->members.dependency_on(Dependency::Kind::receive, from, tag);
  request->may_allocate = true;  // Even with `out`, which may not fit.
  if (!out.is_none()) request->output.emplace(out, Array::Use::output);
  return request->run(form.is_blocking, [&] { return receive_array(*request, from, tag); });
}

}  // namespace troupe::python
