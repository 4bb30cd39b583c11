#pragma once

#include <memory>

#include "engine/context.h"
#include "engine/engine.h"
#include "engine/group.h"

namespace troupe {

// A group with a context of its own.
class Communicator {
 public:
  Communicator(Engine& engine, std::shared_ptr<const Group> group, Context context)
      : engine_(&engine), group_(std::move(group)), context_(context) {}

  Engine& engine() const { return *engine_; }
  const Group& group() const { return *group_; }
  const std::shared_ptr<const Group>& shared_group() const { return group_; }
  Context context() const { return context_; }
  int rank() const { return group_->own_rank(); }
  int size() const { return group_->size(); }

  void start_send(SendRequest& send, int destination, int tag, const Buffer& payload,
                  SendMode mode = SendMode::standard) const {
    engine_->start_send(send, group_->peer(destination), {context_, rank(), tag}, payload, mode);
  }
  void start_receive(ReceiveRequest& receive, int source, int tag, const Buffer& buffer) const {
    receive.destination = {buffer};
    engine_->start_receive(receive, {context_, source, tag});
  }
  const Message* probe(int source, int tag) const {
    return engine_->probe({context_, source, tag});
  }

  // All members make collective calls in one order, so each call has the same number on all.
  std::uint64_t number_next_collective() { return collective_count_++; }

 private:
  Engine* engine_;
  std::shared_ptr<const Group> group_;
  Context context_;
  std::uint64_t collective_count_ = 0;
};

}  // namespace troupe
