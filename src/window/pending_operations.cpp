#include "window/pending_operations.h"

#include <cstring>

#include "base/error.h"
#include "window/regions.h"

namespace troupe::window {
namespace {

// An origin that gets this far ahead of its targets waits, which bounds its memory.
constexpr std::size_t most_pending_operations = 1024;

// The layouts are passed only so that the coroutine's frame keeps them alive.
Task run_access(const Wire& wire, int target, Access access, PendingOperations::Layouts /*kept*/) {
  const std::vector<DescribedPiece> pieces = describe(access.target);
  const Buffer description = std::as_bytes(std::span(pieces));
  const Command command{.action = access.action,
                        .target = placement_of(access.target),
                        .description_bytes = description.size(),
                        .operand_bytes = access.operand.size()};
  const std::size_t inner_bytes =
      command.has_separate_payload() ? 0 : description.size() + access.operand.size();
  const Scratch message(wire.pool(), sizeof command + inner_bytes);
  std::memcpy(message.bytes().data(), &command, sizeof command);
  if (!command.has_separate_payload()) {
    description.read(0, message.bytes().subspan(sizeof command, description.size()));
    access.operand.read(0, message.bytes().last(access.operand.size()));
  }

  RequestSet requests(wire);
  if (access.action.fetches) requests.receive(target, reply_tag, access.result);
  requests.send(target, command_tag, message.bytes());
  if (command.has_separate_payload()) {
    if (!description.empty()) requests.send(target, payload_tag, description);
    if (!access.operand.empty()) requests.send(target, payload_tag, access.operand);
  }
  co_await requests;
  // The target's own datatype may have been freed by now.
  if (access.action.fetches && requests.received.sent_bytes == 0)
    refuse_unattached(target, span_of_items(DescribedView(command.target, pieces).at(nullptr)));
}

Task run_command(const Wire& wire, int target, Command command) {
  Confirmation confirmation;
  RequestSet requests(wire);
  requests.receive(target, command.kind == Command::Kind::lock ? grant_tag : reply_tag,
                   Buffer(&confirmation, sizeof confirmation));
  requests.send(target, command_tag, Buffer(&command, sizeof command));
  co_await requests;
  if (confirmation.unattached.extent() > 0) refuse_unattached(target, confirmation.unattached);
}

}  // namespace

PendingOperations::Handle PendingOperations::start(int target, const Access& access,
                                                   Layouts layouts) {
  // A server runs commands in order, so the reply to this one also confirms the earlier ones.
  if (!access.action.fetches) {
    unconfirmed_.insert(target);
  } else if (!may_be_refused_) {
    unconfirmed_.erase(target);
  }
  Handle pending = add(target, run_access(wire_, target, access, std::move(layouts)));
  if (underway_.size() >= most_pending_operations) wait_for(underway_.front().first);
  return pending;
}

void PendingOperations::ask_for_lock(int target, LockKind kind) {
  ask(target, {Command::Kind::lock, kind});
}

void PendingOperations::unlock(int target, LockKind kind) {
  unconfirmed_.erase(target);
  ask(target, {Command::Kind::unlock, kind});
}

void PendingOperations::ask_for_confirmation(int target) {
  if (target == any) {
    for (const int each : std::exchange(unconfirmed_, {})) ask(each, {Command::Kind::confirm});
  } else if (unconfirmed_.erase(target) > 0) {
    ask(target, {Command::Kind::confirm});
  }
}

void PendingOperations::finish(int target) {
  wait_for(target);
  if (failures_.empty()) return;
  if (target == any) std::rethrow_exception(std::exchange(failures_, {}).begin()->second);
  if (const auto found = failures_.extract(target)) std::rethrow_exception(found.mapped());
}

void PendingOperations::ask(int target, const Command& command) {
  add(target, run_command(wire_, target, command));
}

PendingOperations::Handle PendingOperations::add(int target, Task task) {
  Handle pending = std::allocate_shared<Task>(Pool::Allocator<Task>(wire_.pool()), std::move(task));
  underway_.emplace_back(target, pending);
  remove_completed();
  return pending;
}

// Other threads may add and remove operations during the wait, so operations are tracked by
// sequence number and not by iterator.
void PendingOperations::wait_for(int target) {
  const std::uint64_t end = cleared_count_ + underway_.size();
  std::uint64_t next = 0;
  wire_.wait_until([&] {
    remove_completed();
    for (next = std::max(next, cleared_count_); next < end; ++next) {
      auto& [its_target, pending] = underway_[next - cleared_count_];
      if (!pending || (target != any && its_target != target)) continue;
      if (!pending->is_done()) return false;
      record_failure(its_target, *pending);
      pending = nullptr;
    }
    return true;
  });
}

void PendingOperations::remove_completed() {
  for (; !underway_.empty(); underway_.pop_front(), ++cleared_count_) {
    const auto& [target, pending] = underway_.front();
    if (pending && !pending->is_done()) return;
    if (pending) record_failure(target, *pending);
  }
}

void PendingOperations::record_failure(int target, const Task& pending) {
  if (pending.failure()) failures_.try_emplace(target, pending.failure());
}

}  // namespace troupe::window
