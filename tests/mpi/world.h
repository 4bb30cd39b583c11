// What the MPI tests share. Every rank runs every test, so a test must not return early on one.
#pragma once

#include <gmock/gmock.h>
#include <mpi.h>

#include <algorithm>
#include <string>
#include <vector>

// With TEST_CHILDREN, it is merged from MPI_COMM_WORLD and that many spawned processes.
inline MPI_Comm world = MPI_COMM_WORLD;

inline int rank_in(MPI_Comm comm = world) {
  int rank = -1;
  MPI_Comm_rank(comm, &rank);
  return rank;
}

inline int size_of(MPI_Comm comm = world) {
  int size = -1;
  MPI_Comm_size(comm, &size);
  return size;
}

inline int right() { return (rank_in() + 1) % size_of(); }
inline int left() { return (rank_in() + size_of() - 1) % size_of(); }

using Ints = std::vector<int>;

// Values that show whose they are, and where they belong.
inline Ints values_of(int owner, int count) {
  Ints values(static_cast<std::size_t>(count));
  for (int index = 0; int& value : values) value = owner * 1'000'003 + index++;
  return values;
}

inline Ints zeros(int count) { return Ints(static_cast<std::size_t>(count)); }

// Counts of ints that are empty, in a cell, eager, and past each transport's eager limit.
inline const Ints counts{0, 1, 7, 1000, 5000, 300'001};

inline Ints all_values(int count, MPI_Comm comm = world) {
  Ints all;
  for (int owner = 0; owner < size_of(comm); ++owner) {
    const Ints block = values_of(owner, count);
    all.insert(all.end(), block.begin(), block.end());
  }
  return all;
}

inline Ints sums(int count, MPI_Comm comm = world) {
  Ints total = zeros(count);
  for (int owner = 0; owner < size_of(comm); ++owner)
    std::ranges::transform(total, values_of(owner, count), total.begin(), std::plus());
  return total;
}

inline MPI_Datatype committed(MPI_Datatype type) {
  MPI_Type_commit(&type);
  return type;
}

inline int count_in(const MPI_Status& status, MPI_Datatype type = MPI_INT) {
  int count = -1;
  MPI_Get_count(&status, type, &count);
  return count;
}

inline std::string text_of(int code) {
  std::string text(MPI_MAX_ERROR_STRING, '\0');
  int length = 0;
  MPI_Error_string(code, text.data(), &length);
  return text.substr(0, static_cast<std::size_t>(length));
}

// Matches an error code of that class whose message contains `words`.
MATCHER_P2(IsError, expected_class, words, "") {
  int error_class = -1;
  MPI_Error_class(arg, &error_class);
  *result_listener << "which says \"" << text_of(arg) << '"';
  return error_class == expected_class && text_of(arg).find(words) != std::string::npos;
}

// For tests in which errors are returned. In all others, an error ends the job.
class Errors : public testing::Test {
 protected:
  void SetUp() override { handle_by(MPI_ERRORS_RETURN); }
  void TearDown() override { handle_by(MPI_ERRORS_ARE_FATAL); }

 private:
  static void handle_by(MPI_Errhandler handler) {
    for (MPI_Comm comm : {MPI_COMM_WORLD, MPI_COMM_SELF, world})
      MPI_Comm_set_errhandler(comm, handler);
  }
};
