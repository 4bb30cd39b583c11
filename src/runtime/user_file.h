#pragma once

#include "io/file.h"
#include "runtime/encoding.h"
#include "runtime/user_request.h"

namespace troupe {

struct UserFile final : Subject {
  static constexpr Kind own_kind = Kind::file;

  explicit UserFile(ErrorHandler& error_handler) : Subject(own_kind, error_handler) {}

  const Communicator* fellows() const override { return open ? &open->members() : nullptr; }

  std::unique_ptr<io::File> open;  // Null for MPI_FILE_NULL, which has only an error handler.
  Reference<Session> session;
  unsigned access_mode = 0;  // A bit for each of `mode_flags` in src/mpi/files.cpp.

  // The view, as the program gave it.
  Reference<UserDatatype> unit_type;
  Reference<UserDatatype> tile_type;
  const std::pair<const std::string, Encoding>* encoding = nullptr;

  int transfer_count = 0;   // Of those under way.
  int unawaited_count = 0;  // Of those that no thread is blocked in.
  // Between the two calls of a split collective.
  std::optional<Outcome> split_outcome;
};

// A read or a write. Unless it is collective, it is done as it starts.
class UserFileAccess final : public UserRequest {
 public:
  UserFileAccess(UserFile& file, Items items)
      : file_(file), stored_(file.encoding->second, std::move(items)) {}

  // How many of the view's units it covers. Throws unless they are whole.
  std::int64_t unit_count() const;
  void transfer_alone(io::Direction direction, std::int64_t first_unit);
  // If any member has a refusal, nothing is moved and it is the outcome on all.
  void transfer_together(io::Direction direction, std::int64_t first_unit, bool is_blocking,
                         std::exception_ptr refusal);

  Subject* subject() const override { return file_.get(); }
  bool is_done() const override { return task_.is_done(); }
  void list_needs(Needs& needs) override {
    if (!is_done()) needs.push_back(team_->need());
  }
  Outcome outcome() override;

  Pool& pool() const { return team_->pool(); }

 private:
  io::Portion prepare(io::Direction direction, std::int64_t first_unit);
  Task run(io::Portion portion, bool is_blocking, std::exception_ptr refusal);

  Reference<UserFile> file_;
  StoredItems stored_;
  io::Direction direction_{};
  std::size_t moved_ = 0;
  std::optional<Outcome> outcome_;
  collectives::FirstError verdict_;
  std::optional<collectives::Team> team_;
  Task task_;
};

}  // namespace troupe
