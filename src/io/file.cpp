#include "io/file.h"

#include <fcntl.h>

#include <filesystem>
#include <numeric>
#include <set>

#include "base/error.h"
#include "communicator/consensus.h"
#include "communicator/constructors.h"
#include "communicator/sharing.h"

namespace troupe::io {
namespace {

// Within a node a stripe should stay in the cache. A parallel file system likes larger writes, from
// every node.
Striping usual_striping(const Communicator& members) {
  constexpr int fewest_aggregators = 4;
  std::set<std::uint64_t> nodes;
  for (const PeerId peer : members.group().peers())
    nodes.insert(members.world().agreed_node_of(peer));
  return {nodes.size() == 1 ? 1U << 20 : 4U << 20,
          std::min(members.size(), std::max(fewest_aggregators, static_cast<int>(nodes.size())))};
}

}  // namespace

File::File(Communicator& parent, const CommunicatorRecord::Options& record_options,
           std::string path, Mode mode)
    : members_(duplicate(parent)),
      path_(std::move(path)),
      mode_(mode),
      view_(std::make_shared<View>(0, Datatype(Element::byte), Datatype(Element::byte))),
      striping_(usual_striping(members_)) {
  members_.open_record(CommunicatorRecord::Options(record_options));
  const int one_way = mode.may_read ? O_RDONLY : O_WRONLY;
  const int flags = mode.may_read && mode.may_write ? O_RDWR : one_way;
  on_first_rank([&] {
    disk_ = {path_, flags | (mode.creates ? O_CREAT : 0) |
                        (mode.creates && mode.must_be_new ? O_EXCL : 0)};
    if (mode.is_temporary) full_path_ = std::filesystem::absolute(path_);
  });
  do_together(members_, [&] {
    if (members_.rank() != 0) disk_ = {path_, flags};
    if (mode.appends) individual_pointer = end();
  });
  const std::size_t bytes = members_.rank() == 0 ? sizeof individual_pointer : 0;
  shared_pointer_.emplace(members_, window::Window::Arguments{window::Flavor::allocated, bytes},
                          record_options);
  shared_pointer_->lock_all(false);
  if (mode.appends) seek_shared([&] { return individual_pointer; });
}

void File::on_first_rank(const std::function<void()>& work) {
  do_together(members_, [&] {
    if (members_.rank() == 0) work();
  });
}

void File::close() {
  std::exception_ptr failure = mode_.is_temporary ? nullptr : attempt([&] { sync(); });
  disk_.close();
  const auto then = [&](const auto& work) {
    const std::exception_ptr next = attempt(work);
    if (!failure) failure = next;
  };
  then([&] { shared_pointer_->close(); });
  if (mode_.is_temporary) then([&] { on_first_rank([&] { remove_file(full_path_); }); });
  if (failure) std::rethrow_exception(failure);
}

void File::sync() {
  do_together(members_, [&] {
    const EngineLock::Released released(members_.engine().progress.lock());
    disk_.sync();
  });
}

void File::resize(std::int64_t size) {
  require_same(members_, size, "size");
  on_first_rank([&] { disk_.resize(size); });
}

void File::reserve(std::int64_t size) {
  require_same(members_, size, "size");
  on_first_rank([&] { disk_.reserve(size); });
}

void File::set_view(std::shared_ptr<const View> view) {
  view_ = std::move(view);
  individual_pointer = 0;
  seek_shared([] { return 0; });
}

void File::set_atomic(bool is_atomic) {
  require_same(members_, is_atomic ? 1 : 0, "flag");
  is_atomic_ = is_atomic;
}

void File::set_striping(Striping hints) {
  constexpr std::size_t fewest_bytes = 4096;
  constexpr std::size_t most_bytes = 1 << 30;
  share_from(members_, 0, {&hints, sizeof hints});
  if (hints.stripe_bytes > 0)
    striping_.stripe_bytes = std::clamp(hints.stripe_bytes, fewest_bytes, most_bytes);
  if (hints.aggregator_count > 0)
    striping_.aggregator_count = std::min(hints.aggregator_count, members_.size());
}

void File::choose_write_sieving(bool is_wanted) {
  share_from(members_, 0, {&is_wanted, sizeof is_wanted});
  if (is_wanted) disk_.lock_all_writes();
}

void File::seek_shared(const std::function<std::int64_t()>& find) {
  collectives::run_to_completion(members_, collectives::barrier);
  on_first_rank([&] { update_shared(find(), true); });
}

std::int64_t File::advance_shared_in_order(std::int64_t units) {
  const std::vector<std::int64_t> all = share_all(members_, units);
  std::int64_t first = 0;
  if (members_.rank() == 0) first = advance_shared(std::reduce(all.begin(), all.end()));
  share_from(members_, 0, {&first, sizeof first});
  return std::reduce(all.begin(), all.begin() + members_.rank(), first);
}

std::int64_t File::update_shared(std::int64_t value, bool replaces) {
  using Effect = window::Action::Effect;
  std::int64_t earlier = 0;
  shared_pointer_->start(
      0, {{replaces ? Effect::replace : Effect::combine, true, true, ReduceOp::sum, Element::int64},
          {shared_pointer_->part(0).base, sizeof value},
          {&value, sizeof value},
          {&earlier, sizeof earlier}});
  shared_pointer_->flush(0, true);
  return earlier;
}

std::int64_t File::end() const {
  const std::size_t unit = view_->unit_bytes();
  return static_cast<std::int64_t>((view_->position_of(disk_.size()) + unit - 1) / unit);
}

std::size_t File::position_of(std::int64_t unit) const {
  const std::int64_t most = View::largest_offset / static_cast<std::int64_t>(view_->unit_bytes());
  if (unit < 0 || unit > most)
    fail(ErrorClass::argument, "the offset is {}, but must be from 0 to {}", unit, most);
  return static_cast<std::size_t>(unit) * view_->unit_bytes();
}

}  // namespace troupe::io
