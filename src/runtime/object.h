// Reference counting for the objects behind MPI handles.
#pragma once

#include <atomic>
#include <cstddef>
#include <cstdint>
#include <utility>
#include <vector>

namespace troupe {

// Something that a program holds by a handle. References are counted under the engine's lock, and
// not atomically: an atomic instruction would stall until the last message's store had reached its
// ring.
class Object {
 public:
  enum class Kind : std::uint8_t {
    attribute_key,
    communicator,
    datatype,
    error_handler,
    file,
    group,
    info,
    message,
    operation,
    request,
    session,
    window,
  };
  static constexpr std::size_t kind_count = static_cast<std::size_t>(Kind::window) + 1;

  explicit Object(Kind kind) : kind_(kind) {}
  Object(const Object&) = delete;
  Object& operator=(const Object&) = delete;
  virtual ~Object() = default;

  static void* operator new(std::size_t bytes);
  static void operator delete(void* object, std::size_t bytes);

  Kind kind() const { return kind_; }

 private:
  template <typename>
  friend class Reference;
  template <typename, std::uint32_t, std::uint32_t>
  friend class HandleTableOf;
  friend class ThreadSafeObject;

  void add_reference() { ++references_; }
  // Returns whether it was the last.
  bool drop_reference() { return --references_ == 0; }

  Kind kind_;
  std::uint32_t references_ = 0;
  std::uint32_t handle_ = 0;  // Zero while the program has none.
};

// An object that any thread may make or free without the engine's lock; see thread_safe_state.h.
// It must not be held as a Reference<Object>.
class ThreadSafeObject : public Object {
 public:
  using Object::Object;

  static void* operator new(std::size_t bytes) { return ::operator new(bytes); }
  static void operator delete(void* object) { ::operator delete(object); }

 private:
  template <typename>
  friend class Reference;

  void add_reference() { ++std::atomic_ref(references_); }
  bool drop_reference() { return --std::atomic_ref(references_) == 0; }
};

template <typename Target>
class Reference {
 public:
  Reference() = default;
  Reference(Target& target) : target_(&target) { target_->add_reference(); }
  template <typename Derived>
  Reference(const Reference<Derived>& other) : Reference(*other) {}
  Reference(const Reference& other) : target_(other.target_) {
    if (target_ != nullptr) target_->add_reference();
  }
  Reference(Reference&& other) noexcept : target_(std::exchange(other.target_, nullptr)) {}
  Reference& operator=(Reference other) noexcept {
    std::swap(target_, other.target_);
    return *this;
  }
  ~Reference() {
    if (target_ != nullptr && target_->drop_reference()) delete target_;
  }

  Target* get() const { return target_; }
  Target& operator*() const { return *target_; }
  Target* operator->() const { return target_; }
  explicit operator bool() const { return target_ != nullptr; }

 private:
  Target* target_ = nullptr;
};

// The objects, such as derived datatypes, that an operation keeps alive. There is rarely more than
// one.
class RetainedReferences {
 public:
  void add(Object& object) {
    if (!first_) {
      first_ = object;
    } else if (first_.get() != &object && (others_.empty() || others_.back().get() != &object)) {
      others_.emplace_back(object);
    }
  }

 private:
  Reference<Object> first_;
  std::vector<Reference<Object>> others_;
};

template <typename Target, typename... Arguments>
Reference<Target> make(Arguments&&... arguments) {
  return *new Target(std::forward<Arguments>(arguments)...);
}

}  // namespace troupe
