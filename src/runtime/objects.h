// The objects behind a program's handles, apart from requests.
#pragma once

#include <functional>
#include <string>

#include "data/datatype.h"
#include "engine/communicator.h"
#include "runtime/object.h"

namespace troupe {

struct ErrorHandler final : Object {
  static constexpr Kind own_kind = Kind::error_handler;
  enum class Action : std::uint8_t { end_job, abort, return_code, call_back };
  using Callback = std::function<void(Object& subject, int code)>;

  explicit ErrorHandler(Action action, Callback callback = {})
      : Object(own_kind), action(action), callback(std::move(callback)) {}

  Action action;
  Callback callback;
};

struct UserDatatype final : Object, Datatype {
  static constexpr Kind own_kind = Kind::datatype;

  explicit UserDatatype(Element element)
      : Object(own_kind), Datatype(element), name(facts_of(element).name) {}

  std::string name;
};

struct UserCommunicator final : Object, Communicator {
  static constexpr Kind own_kind = Kind::communicator;

  UserCommunicator(Communicator communicator, Reference<ErrorHandler> error_handler)
      : Object(own_kind),
        Communicator(std::move(communicator)),
        error_handler(std::move(error_handler)) {}

  Reference<ErrorHandler> error_handler;
};

}  // namespace troupe
