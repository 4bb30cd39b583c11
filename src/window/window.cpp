// Creating and freeing an RMA window, and turning a displacement into an address.
#include "window/window.h"

#include <unistd.h>

#include "base/error.h"
#include "communicator/consensus.h"
#include "communicator/constructors.h"
#include "communicator/sharing.h"
#include "window/segment.h"

namespace troupe::window {
namespace {

std::size_t to_next_page(std::size_t bytes) {
  const auto page = static_cast<std::size_t>(sysconf(_SC_PAGESIZE));
  return (bytes + page - 1) / page * page;
}

// Sizes come from the program, and a sum that wrapped would look small.
std::size_t saturated_sum(std::size_t left, std::size_t right) {
  constexpr std::size_t most = std::size_t{1} << 62;
  return std::min(left + std::min(right, most), most);
}

}  // namespace

Window::Window(Communicator& parent, const Arguments& arguments, CommunicatorRecord::Options policy)
    : flavor_(arguments.flavor),
      members_(duplicate(parent)),
      wire_(members_),
      pending_(wire_, flavor_ == Flavor::dynamic),
      target_states_(members_.group().peers().size()) {
  members_.open_record(std::move(policy));
  const std::vector<Arguments> all_arguments = share_all(members_, arguments);
  for (const Arguments& each : all_arguments) {
    if (each.flavor != all_arguments[0].flavor)
      fail(ErrorClass::not_same, "rank {} makes another kind of window than rank 0 does",
           parts_.size());
    parts_.push_back({.bytes = each.bytes, .unit = each.unit});
  }
  Part& own = parts_[static_cast<std::size_t>(members_.rank())];
  const bool is_allocated = flavor_ == Flavor::allocated || flavor_ == Flavor::shared;
  if (is_allocated) {
    allocate_parts(all_arguments);
  } else {
    constexpr std::size_t entry_count = 2;
    do_together(members_, [&] { memory_ = map_privately(WindowLock::bytes_for(entry_count)); });
    own.base = arguments.base;
    own.locks = WindowLock(memory_.get(), entry_count);
  }
  if (own.bytes > 0) regions_.add({0, static_cast<std::ptrdiff_t>(own.bytes)});
  if (!std::ranges::all_of(parts_, [](const Part& each) { return static_cast<bool>(each.locks); }))
    server_.emplace(wire_, own.base, regions_, own.locks);
}

// A node's shared segment holds the locks of all its ranks, and then their parts.
void Window::allocate_parts(std::span<const Arguments> all_arguments) {
  const World& world = members_.world();
  std::vector<int> neighbours;
  for (int rank = 0; rank < members_.size(); ++rank) {
    if (rank == members_.rank()) wait_entry_ = neighbours.size();
    if (world.node_of(members_.group().peer(rank)) == world.node_of(this_process)) {
      neighbours.push_back(rank);
    } else if (flavor_ == Flavor::shared) {
      fail(ErrorClass::rma_shared,
           "rank {} is on another node, but all must be on one; use MPI_Comm_split_type with "
           "MPI_COMM_TYPE_SHARED first",
           rank);
    }
  }
  // A part with pages of its own is placed on the NUMA node that first touches it.
  const bool are_noncontiguous =
      std::ranges::all_of(all_arguments, &Arguments::may_be_noncontiguous);
  const std::size_t entry_count = neighbours.size() + 1;
  std::vector<std::size_t> offsets{
      to_next_page(neighbours.size() * WindowLock::bytes_for(entry_count))};
  for (const int rank : neighbours) {
    const std::size_t end = saturated_sum(offsets.back(), part(rank).bytes);
    offsets.push_back(are_noncontiguous ? to_next_page(end) : end);
  }
  memory_ = members_.size() == 1 ? map_privately(offsets.back())
                                 : map_shared(members_, neighbours, offsets.back());
  for (std::size_t index = 0; index < neighbours.size(); ++index) {
    Part& each = parts_[static_cast<std::size_t>(neighbours[index])];
    if (each.bytes > 0 || !are_noncontiguous) each.base = memory_.get() + offsets[index];
    each.locks =
        WindowLock(memory_.get() + index * WindowLock::bytes_for(entry_count), entry_count);
  }
}

void Window::close() {
  const std::exception_ptr incomplete = attempt([&] { complete_operations(any); });
  const std::exception_ptr barrier_failure = attempt([&] { barrier("free"); });
  if (barrier_failure) {  // Nothing else would end the tasks.
    const Error error = as_error(barrier_failure);
    members_.revoke({error.error_class(), error.what()});
  }
  if (server_) server_->stop();
  wire_.wait_until([&] {
    return wire_.has_sent_all() && (!server_ || server_->has_stopped()) &&
           (!exposure_ || exposure_->is_done());
  });
  if (incomplete || barrier_failure)
    std::rethrow_exception(incomplete ? incomplete : barrier_failure);
}

std::byte* Window::locate_general(int rank, std::ptrdiff_t displacement, std::size_t count,
                                  const Datatype& type) const {
  if (count == 0 || type.size() == 0) return nullptr;
  const Part& target = part(rank);
  if (displacement < 0 && flavor_ != Flavor::dynamic)
    fail(ErrorClass::displacement, "the displacement is {}, but must be 0 or more", displacement);
  const auto items = static_cast<std::ptrdiff_t>(count);
  checked_product(items, static_cast<std::ptrdiff_t>(type.size()));
  const std::ptrdiff_t first = checked_product(displacement, target.unit);
  const std::ptrdiff_t last = checked_sum(first, checked_product(items - 1, type.extent()));
  const Bounds range{checked_sum(std::min(first, last), type.true_bounds().lower),
                     checked_sum(std::max(first, last), type.true_bounds().upper)};
  std::byte* address = displaced(target.base, first);
  if (flavor_ == Flavor::dynamic) {
    if (rank != members_.rank()) return address;  // Only the target knows what is attached.
    if (const auto unattached = regions_.find_unattached(type.view(address, count)))
      refuse_unattached(rank, *unattached);
  } else if (range.lower < 0 || std::cmp_greater(range.upper, target.bytes)) {
    fail(ErrorClass::rma_range,
         "the access is to bytes {} to {} of rank {}'s window, but must lie within its {} bytes; "
         "displacements there are in units of {}",
         range.lower, range.upper - 1, rank, target.bytes, target.unit);
  }
  return address;
}

PendingOperations::Handle Window::send_to_server(int rank, const Access& access,
                                                 const Datatype* operand_type,
                                                 const Datatype* result_type) {
  if (access.target.empty()) return nullptr;
  const auto layout_behind = [](const Buffer& view, const Datatype* type) {
    return view.is_contiguous() ? nullptr : type->layout();
  };
  return pending_.start(
      rank, access,
      {layout_behind(access.operand, operand_type), layout_behind(access.result, result_type)});
}

}  // namespace troupe::window
