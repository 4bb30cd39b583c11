#include "runtime/user_file.h"

#include "base/error.h"
#include "communicator/consensus.h"

namespace troupe {
namespace {

// Keeps the file from being closed under a transfer.
class Use {
 public:
  explicit Use(UserFile& file, bool is_blocking = true)
      : file_(file), nonblocking_(is_blocking ? 0 : 1) {
    ++file_.transfer_count;
    file_.nonblocking_count += nonblocking_;
  }
  Use(const Use&) = delete;
  Use& operator=(const Use&) = delete;
  ~Use() {
    --file_.transfer_count;
    file_.nonblocking_count -= nonblocking_;
  }

 private:
  UserFile& file_;
  int nonblocking_;
};

}  // namespace

std::int64_t UserFileAccess::unit_count() const {
  const std::size_t bytes = stored_.data().size();
  const std::size_t unit = file_->open->view().unit_bytes();
  if (bytes % unit != 0) {
    fail(ErrorClass::type,
         "the data has {} bytes in the file, but must be made of the view's etype, which has {}",
         bytes, unit);
  }
  return static_cast<std::int64_t>(bytes / unit);
}

io::Portion UserFileAccess::prepare(io::Direction direction, std::int64_t first_unit) {
  direction_ = direction;
  if (direction == io::Direction::write) stored_.encode();
  return file_->open->portion(direction, first_unit, stored_.data());
}

void UserFileAccess::transfer_independently(io::Direction direction, std::int64_t first_unit) {
  const io::Portion portion = prepare(direction, first_unit);
  const Use use(*file_);
  // Other threads need not wait for the disk. Staging device memory needs the lock.
  std::optional<EngineLock::Released> released;
  if (portion.data.device_memory() == nullptr)
    released.emplace(file_->open->members().engine().progress.lock());
  moved_ = io::transfer_independently(file_->open->disk(), portion);
}

void UserFileAccess::transfer_collectively(io::Direction direction, std::int64_t first_unit,
                                           bool is_blocking, std::exception_ptr refusal) {
  io::Portion portion{};
  if (!refusal) refusal = attempt([&] { portion = prepare(direction, first_unit); });
  const char* action = direction == io::Direction::read ? "read" : "write";
  team_.emplace(file_->open->members(), verdict_, is_blocking)
      .sign_as_step(collectives::signature_of_step(action));
  task_ = run(std::move(portion), is_blocking, std::move(refusal));
  if (is_blocking) collectives::finish(*team_, task_);
}

Task UserFileAccess::run(io::Portion portion, bool is_blocking, std::exception_ptr refusal) {
  const Use use(*file_, is_blocking);
  io::File& file = *file_->open;
  co_await io::transfer_collectively(*team_, file.disk(), file.striping(), std::move(portion),
                                     std::move(refusal), moved_);
}

// It may be asked for more than once, and the program's conversion must be called only once.
Outcome UserFileAccess::outcome() {
  if (outcome_) return *outcome_;
  Outcome outcome{.failure = verdict_ ? verdict_ : task_.failure()};
  if (!outcome.failure) {
    outcome.failure = attempt([&] {
      outcome.bytes =
          direction_ == io::Direction::read ? stored_.decode(moved_) : stored_.native_size();
    });
  }
  return outcome_.emplace(std::move(outcome));
}

}  // namespace troupe
