// The objects behind an MPI_File, and behind a read or a write.
#pragma once

#include "io/file.h"
#include "runtime/data_representation.h"
#include "runtime/user_request.h"

namespace troupe {

struct UserFile final : Subject {
  static constexpr Kind own_kind = Kind::file;

  explicit UserFile(ErrorHandler& error_handler) : Subject(own_kind, error_handler) {}

  const Communicator* communicator() const override { return open ? &open->members() : nullptr; }

  std::unique_ptr<io::File> open;  // Null for MPI_FILE_NULL, which has only an error handler.
  std::optional<World::Use> use;
  Reference<Session> session;
  unsigned access_mode = 0;  // A bit for each of `mode_flags` in src/mpi/files.cpp.

  // The view, as the program gave it.
  Reference<UserDatatype> etype;
  Reference<UserDatatype> filetype;
  const std::pair<const std::string, DataRepresentation>* representation = nullptr;

  int transfer_count = 0;     // Reads and writes under way.
  int nonblocking_count = 0;  // Those of them that are non-blocking.
  // Between the two calls of a split collective.
  std::optional<Outcome> split_outcome;
};

// A read or a write. An independent one is complete as soon as it starts.
class UserFileAccess final : public UserRequest {
 public:
  UserFileAccess(UserFile& file, Items items)
      : file_(file), stored_(file.representation->second, std::move(items)) {}

  // How many etypes the data covers. Throws unless that is a whole number.
  std::int64_t unit_count() const;
  void transfer_independently(io::Direction direction, std::int64_t first_unit);
  // `refusal` is the error from checking this rank's arguments, if any. If any rank has one,
  // nothing is moved and the call fails on all.
  void transfer_collectively(io::Direction direction, std::int64_t first_unit, bool is_blocking,
                             std::exception_ptr refusal);

  Subject* subject() const override { return file_.get(); }
  bool is_done() const override { return task_.is_done(); }
  void list_dependencies(Dependencies& dependencies) override {
    if (!is_done()) dependencies.push_back(team_->dependency());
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
