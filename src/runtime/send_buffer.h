// Buffered sends: MPI_Bsend and MPI_Buffer_attach.
#pragma once

#include <list>
#include <memory>
#include <optional>

#include "engine/communicator.h"

namespace troupe {

// The buffer that a program attaches. Its size limits the messages in flight, but their copies are
// on the heap, so the buffer never fragments.
class SendBuffer {
 public:
  struct Attachment {
    void* address;
    std::optional<std::size_t> size;  // None for MPI_BUFFER_AUTOMATIC.
  };
  struct Copy {
    Scratch bytes;
    std::shared_ptr<World> world;  // It may outlast its communicator.
    SendRequest request;

    // Only if the request has failed.
    const Failure& failure() const {
      return world->engine.faults.error_of(*request.member, request.header.envelope.context);
    }
  };
  using Copies = std::list<std::shared_ptr<Copy>>;

  bool is_attached() const { return attachment_.has_value(); }
  void attach(const Attachment& attachment);
  // Waits for the messages to leave.
  Attachment detach(Engine& engine);
  void flush(Engine& engine);
  // Throws, once, if a message has been lost since the last time.
  void check_for_losses();

  std::shared_ptr<Copy> send(const Communicator& communicator, int destination, int tag,
                             const Buffer& data, TypeCode type);
  const Copies& copies() const { return copies_; }

 private:
  bool make_room(std::size_t bytes);

  std::optional<Attachment> attachment_;
  Copies copies_;
  std::optional<Failure> lost_;
  std::size_t used_ = 0;
  std::size_t count_after_sweep_ = 0;
};

}  // namespace troupe
