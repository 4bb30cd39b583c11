#pragma once

#include <mutex>
#include <vector>

#include "base/pool.h"
#include "transport/tcp/frames.h"

namespace troupe::tcp {

// The frames on their way to one peer, in order. Each system call writes as many as it can.
// Any thread may call `write`. The rest is for the engine's.
class Outbox {
 public:
  explicit Outbox(Pool& pool) : pool_(pool) {}

  // Unless it `is_copied`, the payload is contiguous host memory that lasts until `outgoing` ends.
  void add(const FrameHeader& header, const Buffer& payload, bool is_copied, WorldNumber world,
           Outgoing* outgoing);
  // What is added after a goodbye waits for the next socket.
  void add_goodbye();

  // Until `confirm`, frames are kept though they have been written, and go to the next socket too.
  void attach(int socket);
  void confirm();
  // Writes nothing more to the socket.
  void freeze() { attach(-1); }
  // Returns the sends that had been written, but not yet taken.
  std::vector<Outgoing*> detach();

  struct Written {
    std::size_t bytes = 0;
    bool is_blocked = false;  // The socket has no room for the rest.
  };
  Written write();

  // The next send whose buffer is free because its frame has been written, if any.
  Outgoing* take_ended();
  // Ends that world's sends, and returns them. Copies take their place.
  std::vector<Outgoing*> withdraw(WorldNumber world);
  // These two drop frames, and return their sends. There must be no socket.
  std::vector<Outgoing*> clear();
  std::vector<Outgoing*> clear_to_goodbye();

  bool empty() const { return first_ == frames_.size(); }
  // Whether this socket's last frame has been added, and whether it has been written.
  bool has_goodbye() const;
  bool has_written_goodbye() const;
  // Why writing has failed, or zero.
  int error_number() const;

 private:
  struct Frame {
    std::size_t size() const { return head.bytes().size() + body.size(); }

    Scratch head;  // The header, and the payload too if that is copied.
    std::span<std::byte> body;
    Outgoing* outgoing = nullptr;
    WorldNumber world = 0;
    bool is_goodbye = false;
  };

  void note_written(std::size_t bytes);
  std::vector<Outgoing*> clear_to(std::size_t end);

  Pool& pool_;
  mutable std::mutex mutex_;
  std::vector<Frame> frames_;
  // Indexes of frames, in rising order.
  std::size_t first_ = 0;       // Those before it are finished with.
  std::size_t unreported_ = 0;  // Where `take_ended` looks next.
  std::size_t unwritten_ = 0;
  std::size_t offset_ = 0;  // How much of that frame has been written.
  int socket_ = -1;
  int error_number_ = 0;
  bool is_confirmed_ = false;
  bool has_written_goodbye_ = false;
  int unwritten_goodbyes_ = 0;
};

}  // namespace troupe::tcp
