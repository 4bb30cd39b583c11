// The TCP connection with one peer. It carries both directions, so that an answer acknowledges a
// message and the kernel need send no packet for that.
//
// Opening. The caller writes its Hello and then its frames, without waiting for the peer to be in
// MPI. It keeps those frames until it is welcomed, and writes them again on the next socket if the
// call has reached a stranger. If two peers call each other at once, the one with the higher
// identity gives up its own call in the same way.
//
// Closing. The end that has no more use for the connection writes a goodbye, and reads on until the
// other end's. So nothing is lost, even if the other end has begun to send for a new world.
#pragma once

#include <map>
#include <optional>
#include <set>

#include "transport/tcp/acceptor.h"
#include "transport/tcp/background_writer.h"
#include "transport/tcp/connector.h"
#include "transport/tcp/frame_reader.h"
#include "transport/tcp/outbox.h"

namespace troupe::tcp {

class Connection {
 public:
  // What the connections of one transport share.
  struct Shared {
    Transport::Listener& listener;
    StreamTransport::BulkListener*& bulk_listener;
    Peers& peers;
    Pool& pool;
    Options options;
    std::vector<std::byte> read_buffer;
    SocketSet sockets;
    BackgroundWriter writer;
    std::map<int, Connection*> by_socket;
    std::set<Connection*> calling;  // Those that `advance_call` is for.
  };

  Connection(PeerId peer, Shared& shared) : peer_(peer), shared_(shared), outbox_(shared.pool) {}

  Outbox& outbox() { return outbox_; }
  bool is_closed() const { return state_ == State::closed; }
  bool is_open() const { return state_ == State::open; }
  bool awaits_room() const { return awaits_room_; }

  // Before adding a frame. It notes how to call the peer, whose card may be gone by that time.
  void prepare_to_send();
  // Calls the peer if it is closed, and waits for no longer than that for its host to answer.
  void advance_call(Duration most_to_wait = {});
  void answer(Call call);

  // Each makes one attempt, and tells the listeners what has come of it.
  // Reading returns whether anything has.
  bool read();
  void write();
  // Has the background writer take over, unless the engine writes again soon.
  void hand_over();

  // As in Transport.
  void withdraw(WorldNumber world) { report(outbox_.withdraw(world)); }
  void disconnect(bool is_graceful);
  bool is_flushed() const;
  // These two come before it is destroyed. The second waits until the peer's host has acknowledged
  // what has been written, or until the deadline.
  void stop_writing();
  void linger(Time deadline);
  void check_for_stall();
  // Empty if it has no socket.
  std::string local_address() const;

 private:
  enum class State : std::uint8_t {
    closed,
    calling,
    unwelcomed,  // The Hello has been written.
    open,
    lost,  // Until `disconnect`.
  };

  // What a read has brought: nothing, all that is wanted for now, or the start of something more.
  enum class Reading : std::uint8_t { nothing, all, more };

  struct Contact {
    std::uint64_t identity = 0;
    std::uint64_t secret = 0;
    std::vector<Address> addresses;
  };

  void say_hello(PrivateDescriptor socket);
  void read_welcome();
  Reading read_once();
  void call_again();
  void accept(Call call);
  void attach(PrivateDescriptor socket, const std::string& greeting);
  void close_socket();
  void on_broken(int error_number);
  void lose(const std::string& symptom);
  void start_afresh();
  void report(const std::vector<Outgoing*>& ended) const;

  PeerId peer_;
  Shared& shared_;
  State state_ = State::closed;
  std::optional<Contact> contact_;
  std::string whereabouts_;
  Outbox outbox_;
  std::optional<FrameReader> reader_;
  std::optional<PrivateDescriptor> socket_;
  std::string remote_host_;
  bool awaits_room_ = false;
  bool has_asked_to_close_ = false;

  std::optional<Connector> connector_;
  Time next_call_;
  int unwelcome_calls_ = 0;  // In a row.
  std::uint64_t own_calls_ = 0;
  std::uint64_t their_past_calls_ = 0;  // Those up to this one are over.
  std::optional<Call> parked_;          // To be accepted once the present socket has closed.
};

}  // namespace troupe::tcp
