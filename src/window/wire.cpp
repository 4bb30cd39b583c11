#include "window/wire.h"

namespace troupe::window {

void Wire::signal(int to, int tag) {
  signals_.remove_if(std::mem_fn(&Task::is_done));
  signals_.push_back(send(*this, to, tag));
}

Task send(const Wire& wire, int to, int tag, Buffer data) {
  Flight flight(wire);
  flight.send(to, tag, data);
  co_await flight;
}

Task receive(const Wire& wire, int from, int tag, Buffer into) {
  Flight flight(wire);
  flight.receive(from, tag, into);
  co_await flight;
}

}  // namespace troupe::window
