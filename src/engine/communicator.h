#pragma once

#include <algorithm>
#include <memory>

#include "engine/at_once.h"
#include "engine/context.h"
#include "engine/engine.h"
#include "engine/group.h"

namespace troupe {

// A group with a context of its own. An intercommunicator has a second, remote group, and its
// messages go between the two.
class Communicator {
 public:
  Communicator(Engine& engine, std::shared_ptr<const Group> group, Context context,
               std::shared_ptr<const Group> remote = nullptr)
      : engine_(&engine), group_(std::move(group)), remote_(std::move(remote)), context_(context) {}

  Engine& engine() const { return *engine_; }
  const Group& group() const { return *group_; }
  const std::shared_ptr<const Group>& shared_group() const { return group_; }
  bool is_inter() const { return remote_ != nullptr; }
  const std::shared_ptr<const Group>& remote_group() const { return remote_; }
  // The group whose ranks name sources and destinations.
  const Group& partners() const { return remote_ ? *remote_ : *group_; }
  Context context() const { return context_; }
  int rank() const { return group_->own_rank(); }
  int size() const { return group_->size(); }
  PeerId self() const { return group_->peer(rank()); }
  WorldId world() const { return world_of(group_->peer(0)); }

  // From now on its collectives can be checked, and a loss fails it. Copies share the ledger.
  void open_ledger(Ledger::Terms&& terms) {
    ledger_ = std::allocate_shared<Ledger>(Pool::Allocator<Ledger>(engine_->pool()), *engine_,
                                           *group_, remote_.get(), context_, std::move(terms));
  }
  Ledger* ledger() const { return ledger_.get(); }
  // For a communicator that serves this one, and so must fail with it.
  Ledger::Terms terms_for_dependant() const {
    return {.name = ledger_->title(), .circle = ledger_->terms.circle, .parent = context_};
  }
  // For a window or a file, which cannot do without any of these members.
  Ledger::Terms terms_for_shared_object(std::string name) const {
    return {std::move(name), engine_->is_tolerant(world()) ? group_ : ledger_->terms.circle, true};
  }

  // Null while it can be used.
  const Failure* failure() const { return engine_->failure_of(world(), context_); }
  // Null unless the request, which is done, has failed.
  std::exception_ptr failure_of(const Request& request) const {
    if (!request.has_failed) return nullptr;
    return std::make_exception_ptr(engine_->error_of(request.peer, context_).error());
  }
  // Null unless a receive from any source may be waiting for a member that is lost.
  const Failure* unacknowledged_loss() const {
    if (!ledger_) return nullptr;
    for (const PeerId peer : std::span(ledger_->lost).subspan(ledger_->acknowledged_count)) {
      if (!remote_ || remote_->contains(peer)) return engine_->loss_of(peer);
    }
    return nullptr;
  }
  // Fails it for all members.
  void revoke(const Failure& failure) const {
    engine_->revoke(ledger_ ? ledger_->members() : group_->peers(), context_, failure);
  }

  bool can_send_at_once(int destination, std::size_t bytes) const {
    return engine_->can_send_at_once(partners().peer(destination), context_, bytes);
  }
  std::uint32_t send_at_once(int destination, int tag, std::span<const std::byte> payload) const {
    return engine_->send_at_once(partners().peer(destination), {context_, rank(), tag}, 0, payload);
  }
  void start_send(SendRequest& send, int destination, int tag, const Buffer& payload,
                  SendMode mode = SendMode::standard) const {
    engine_->start_send(send, partners().peer(destination), {context_, rank(), tag}, payload, mode);
  }
  void start_receive(ReceiveRequest& receive, int source, int tag, const Buffer& buffer) const {
    receive.destination.buffer = buffer;
    engine_->start_receive(receive, partners().peer(std::max(source, 0)), {context_, source, tag});
  }
  void wait(auto& request) const {
    if (!request.is_done)
      engine_->block_until([&] { return request.is_done; },
                           [&](Needs& needs) { add_unless_done(needs, request); });
    if (request.has_failed) [[unlikely]]
      std::rethrow_exception(failure_of(request));
  }
  const Message* probe(int source, int tag) const {
    const Message* message = engine_->probe({context_, source, tag});
    if (!engine_->is_troubled(world())) return message;
    if (failure() != nullptr) throw failure()->error();
    const Failure* loss =
        source == any ? unacknowledged_loss() : engine_->loss_of(partners().peer(source));
    if (message == nullptr && loss != nullptr) throw loss->error();
    return message;
  }
  // For a wait that has no request of its own.
  Need need_of(Need::Kind kind, int rank = 0, int tag = 0) const {
    return {kind, partners().peer(std::max(rank, 0)), context_, tag, rank == any};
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
  std::shared_ptr<const Group> group_;
  std::shared_ptr<const Group> remote_;
  Context context_;
  std::shared_ptr<Ledger> ledger_;
  std::uint64_t blocking_count_ = 0;
  std::uint64_t nonblocking_count_ = 0;
};

}  // namespace troupe
