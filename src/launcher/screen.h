#pragma once

#include <set>
#include <string>
#include <string_view>

namespace troupe::launcher {

// mpirun's own standard output and error, which all ranks share.
class Screen {
 public:
  Screen();

  // Returns false, with errno set, if the text cannot be written.
  bool write(int descriptor, int rank, std::string_view text);
  // A line of Troupe's own.
  void say(std::string_view text);

 private:
  std::string without_repeats(std::string_view text);

  bool are_one_file_;
  // The rank that has left a line open, such as a prompt. It is ended before another writes.
  int open_output_rank_;
  int open_error_rank_;
  std::set<std::string, std::less<>> said_;
};

}  // namespace troupe::launcher
