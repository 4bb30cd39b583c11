#include "window/wire.h"

namespace troupe::window {

void Wire::signal(int to, int tag) {
  signals_.remove_if(std::mem_fn(&Task::is_done));
  signals_.push_back(send(*this, to, tag));
}

Task send(const Wire& wire, int to, int tag, Buffer data) {
  RequestSet requests(wire);
  requests.send(to, tag, data);
  co_await requests;
}

Task receive(const Wire& wire, int from, int tag, Buffer into) {
  RequestSet requests(wire);
  requests.receive(from, tag, into);
  co_await requests;
}

}  // namespace troupe::window
