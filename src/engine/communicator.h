#pragma once

#include <algorithm>
#include <memory>

#include "engine/context.h"
#include "engine/engine.h"
#include "engine/group.h"
#include "engine/inline.h"

namespace troupe {

// A group of a world's members, with a context of its own. An intercommunicator has a second,
// remote group, and its messages go between the two.
class Communicator {
 public:
  Communicator(World& world, std::shared_ptr<const Group> group, Context context,
               std::shared_ptr<const Group> remote = nullptr)
      : engine_(&world.engine),
        world_(world.shared_from_this()),
        group_(std::move(group)),
        remote_(std::move(remote)),
        context_(context) {}

  Engine& engine() const { return *engine_; }
  World& world() const { return *world_; }
  const Group& group() const { return *group_; }
  const std::shared_ptr<const Group>& shared_group() const { return group_; }
  bool is_inter() const { return remote_ != nullptr; }
  const std::shared_ptr<const Group>& remote_group() const { return remote_; }
  // The group whose ranks name sources and destinations.
  const Group& partners() const { return remote_ ? *remote_ : *group_; }
  Member& partner(int rank) const { return world_->member(partners().peer(rank)); }
  Member& member(int rank) const { return world_->member(group_->peer(rank)); }
  Context context() const { return context_; }
  int rank() const { return group_->own_rank(); }
  int size() const { return group_->size(); }

  // From now on its collectives can be checked, and a loss fails it. Copies share the record.
  void open_record(CommunicatorRecord::Options&& options) {
    record_ = std::allocate_shared<CommunicatorRecord>(
        Pool::Allocator<CommunicatorRecord>(engine_->pool()), *world_, *group_, remote_.get(),
        context_, std::move(options));
  }
  CommunicatorRecord* record() const { return record_.get(); }
  // For a communicator that serves this one, and so must fail with it.
  CommunicatorRecord::Options options_for_dependant() const {
    return {.name = record_->title(),
            .failure_scope = record_->options.failure_scope,
            .parent = context_};
  }
  // For a window or a file, which cannot do without any of these members.
  CommunicatorRecord::Options options_for_shared_object(std::string name) const {
    return {std::move(name), world_->options.is_tolerant ? group_ : record_->options.failure_scope,
            true};
  }

  // Null while it can be used.
  const Failure* failure() const { return world_->failure_of(context_); }
  // Null unless the request, which is done, has failed.
  std::exception_ptr failure_of(const Request& request) const {
    if (!request.has_failed) return nullptr;
    return std::make_exception_ptr(engine_->faults.error_of(*request.member, context_).error());
  }
  // Null unless a receive from any source may be waiting for a member that is lost.
  const Failure* unacknowledged_loss() const {
    if (!record_) return nullptr;
    for (const PeerId peer : std::span(record_->lost).subspan(record_->acknowledged_count)) {
      const Failure* loss = world_->member(peer).loss;
      if ((!remote_ || remote_->contains(peer)) && !record_->overlooks(*loss, context_))
        return loss;
    }
    return nullptr;
  }
  // Fails it for all members.
  void revoke(const Failure& failure) const {
    engine_->faults.revocations.revoke(*world_, record_ ? record_->members() : group_->peers(),
                                       context_, failure);
  }

  bool can_send_inline(int destination, std::size_t bytes) const {
    return engine_->messaging.can_send_inline(partner(destination), context_, bytes);
  }
  std::uint32_t send_inline(int destination, int tag, std::span<const std::byte> payload) const {
    return engine_->messaging.send_inline(partner(destination), {context_, rank(), tag}, 0,
                                          payload);
  }

  void start_send(SendRequest& send, int destination, int tag, const Buffer& payload,
                  SendMode mode = SendMode::standard) const {
    engine_->messaging.start_send(send, partner(destination), {context_, rank(), tag}, payload,
                                  mode);
  }

  void start_receive(ReceiveRequest& receive, int source, int tag, const Buffer& buffer) const {
    receive.destination.buffer = buffer;
    engine_->messaging.start_receive(receive, partner(std::max(source, 0)),
                                     {context_, source, tag});
  }

  void wait(auto& request) const {
    if (!request.is_done)
      engine_->progress.block_until(
          [&] { return request.is_done; },
          [&](Dependencies& dependencies) { add_unless_done(dependencies, request); });
    if (request.has_failed) [[unlikely]]
      std::rethrow_exception(failure_of(request));
  }

  const Message* probe(int source, int tag) const {
    const Message* message = engine_->messaging.probe({context_, source, tag});
    if (!world_->has_failures) return message;
    if (failure() != nullptr) throw failure()->error();
    const Failure* loss = source == any ? unacknowledged_loss() : partner(source).loss;
    if (message == nullptr && loss != nullptr && !(record_ && record_->overlooks(*loss, context_)))
      throw loss->error();
    return message;
  }

  // For a wait that has no request of its own.
  Dependency dependency_on(Dependency::Kind kind, int rank = 0, int tag = 0) const {
    return {kind, &partner(std::max(rank, 0)), context_, tag, rank == any};
  }

  // All members make collective calls in one order, so each call has the same number on all.
  // Blocking calls never match others and are counted apart, because real programs interleave the
  // two kinds differently on different ranks.
  std::uint64_t number_next_collective(bool is_blocking = true) {
    return is_blocking ? 2 * blocking_count_++ : 2 * nonblocking_count_++ + 1;
  }
  std::uint64_t collective_count() const { return blocking_count_ + nonblocking_count_; }
  std::uint64_t next_blocking_number() const { return 2 * blocking_count_; }

 private:
  Engine* engine_;
  std::shared_ptr<World> world_;
  std::shared_ptr<const Group> group_;
  std::shared_ptr<const Group> remote_;
  Context context_;
  std::shared_ptr<CommunicatorRecord> record_;
  std::uint64_t blocking_count_ = 0;
  std::uint64_t nonblocking_count_ = 0;
};

}  // namespace troupe
