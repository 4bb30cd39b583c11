#include "runtime/send_buffer.h"

#include "base/error.h"

namespace troupe {

void SendBuffer::attach(const Attachment& attachment) {
  if (attachment_) fail(ErrorClass::buffer, "a buffer is attached already; detach it first");
  attachment_ = attachment;
}

SendBuffer::Attachment SendBuffer::detach(Engine& engine) {
  flush(engine);
  return std::exchange(attachment_, std::nullopt).value_or(Attachment{nullptr, 0});
}

void SendBuffer::flush(Engine& engine) {
  if (copies_.empty()) return;
  const auto is_empty = [&] {
    make_room(0);
    return copies_.empty();
  };
  engine.progress.block_until(is_empty, [&](Dependencies& dependencies) {
    for (const auto& copy : copies_) add_unless_done(dependencies, copy->request);
  });
}

void SendBuffer::check_for_losses() {
  if (const auto lost = std::exchange(lost_, std::nullopt)) throw lost->error();
}

// Frees the copies that have been sent, and returns whether `bytes` more fit. It looks past the
// oldest unsent copy only if it needs the space, or the list has doubled.
bool SendBuffer::make_room(std::size_t bytes) {
  const auto fits = [&] {
    return !attachment_ || !attachment_->size || used_ + bytes <= *attachment_->size;
  };
  const bool sweeps_all = copies_.size() > 2 * count_after_sweep_;
  for (auto copy = copies_.begin(); copy != copies_.end();) {
    if ((*copy)->request.is_done) {
      if ((*copy)->request.has_failed) lost_ = (*copy)->failure();
      used_ -= (*copy)->bytes.bytes().size();
      copy = copies_.erase(copy);
    } else if (fits() && !sweeps_all) {
      break;
    } else {
      ++copy;
    }
  }
  if (sweeps_all || copies_.size() < count_after_sweep_) count_after_sweep_ = copies_.size();
  return fits();
}

std::shared_ptr<SendBuffer::Copy> SendBuffer::send(const Communicator& communicator,
                                                   int destination, int tag, const Buffer& data,
                                                   TypeCode type) {
  if (!attachment_)
    fail(ErrorClass::buffer,
         "there is no buffer for a buffered send; call MPI_Buffer_attach first");
  Engine& engine = communicator.engine();
  if (!engine.progress.test([&] { return make_room(data.size()); })) {
    fail(ErrorClass::buffer,
         "the message has {} bytes, but earlier ones hold {} of the attached buffer's {}; "
         "attach a larger one, or MPI_BUFFER_AUTOMATIC",
         data.size(), used_, attachment_->size.value_or(0));
  }
  Copy& copy = *copies_.emplace_back(std::make_shared<Copy>(
      Copy{Scratch(engine.pool(), data.size()), communicator.world().shared_from_this()}));
  used_ += data.size();
  copy.request.signature = type;
  data.read(0, copy.bytes.bytes());
  communicator.start_send(copy.request, destination, tag, copy.bytes.bytes());
  return copies_.back();
}

}  // namespace troupe
