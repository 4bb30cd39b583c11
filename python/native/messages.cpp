// Sending and receiving arrays. The program's tag matches only the letter. A payload that does not
// fit in it follows under a number that the letter gives, so payloads may go in any order.
#include <cstring>

#include "calls.h"
#include "letter.h"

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

Task send_array(Job& job, int destination, int tag) {
  Channel& channel = *job.channel;
  const Array& array = *job.input;
  Letter letter;
  const std::size_t label_bytes = letter.write(array.label());
  Requests requests(channel.members);
  SendRequest first;
  if (letter.has_room_for(array.label())) {
    array.buffer.read(0, letter.after_label(array.buffer.size()));
    channel.members.start_send(requests.enlist(first), destination, tag,
                               {letter.bytes.data(), label_bytes + array.buffer.size()});
    co_return co_await requests;
  }
  const auto number = static_cast<int>(channel.payload_count++ & 0x7fffffff);
  std::memcpy(letter.after_label(sizeof number).data(), &number, sizeof number);
  const Task streams = job.await_streams();
  channel.members.start_send(requests.enlist(first), destination, tag,
                             {letter.bytes.data(), label_bytes + sizeof number});
  try {
    co_await streams;
  } catch (const Error&) {
    job.verdict = std::current_exception();
  }
  if (job.verdict) co_return co_await requests;
  SendRequest second;
  channel.payloads.start_send(requests.enlist(second), destination, number, array.buffer);
  co_await requests;
}

Task receive_array(Job& job, int source, int tag) {
  Channel& channel = *job.channel;
  Letter letter;
  Requests requests(channel.members);
  ReceiveRequest first;
  job.unmatched_receive = &first;
  channel.members.start_receive(requests.enlist(first), source, tag, letter.whole());
  try {
    co_await requests;
    job.unmatched_receive = nullptr;
  } catch (const Error&) {
    job.unmatched_receive = nullptr;
    throw;
  }
  if (job.verdict) co_return;  // It has been called off.

  Label label;
  letter.read(label);
  job.source = first.matched.source;
  if (!job.output || !job.output->label().fits(label)) co_await job.allocate(label);
  co_await job.await_streams();
  // With nowhere to put it, the sender must still be released.
  const Buffer place = job.verdict ? Buffer() : job.output->buffer;
  if (letter.has_room_for(label)) co_return place.write(0, letter.after_label(place.size()));
  int number = 0;
  std::memcpy(&number, letter.after_label(sizeof number).data(), sizeof number);
  ReceiveRequest second;
  channel.payloads.start_receive(requests.enlist(second), job.source, number, place);
  co_await requests;
}

}  // namespace

nb::object send(Form form, Self self, Any x, int dest, int tag, Timeout timeout) {
  self->checked_rank(dest, "dest");
  checked_tag(tag);
  const auto job = std::make_shared<Job>(self, form.name, Job::Sort::send, timeout);
  job->input.emplace(x, Array::Use::input);
  job->need = self->members.need_of(Need::Kind::send, dest, tag);
  return job->run(form.is_blocking, [&] { return send_array(*job, dest, tag); });
}

nb::object receive(Form form, Self self, std::optional<int> source, int tag, Any out,
                   Timeout timeout) {
  const int from = source ? self->checked_rank(*source, "source") : any;
  checked_tag(tag);
  const auto job = std::make_shared<Job>(self, form.name, Job::Sort::receive, timeout);
  job->need = self->members.need_of(Need::Kind::receive, from, tag);
  job->may_allocate = true;  // Even with `out`, which may not fit.
  if (!out.is_none()) job->output.emplace(out, Array::Use::output);
  return job->run(form.is_blocking, [&] { return receive_array(*job, from, tag); });
}

}  // namespace troupe::python
