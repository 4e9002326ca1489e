// Messages up and down a binomial tree of a Team's ranks. A failure travels as an answer does, so nobody waits for
// a rank that has failed, and the order of merging is fixed.
#pragma once

#include <linreg/team.hpp>

#include "base/archive.hpp"

namespace linreg {

/// A value, or the reason why there is none.
template <class T>
struct Outcome {
  std::optional<T> value;
  ErrorCode code = ErrorCode::invalid_argument;
  std::string message;

  auto tie() { return std::tie(value, code, message); }

  /// Runs `work` and keeps what it throws. `prefix` goes before the message.
  template <class F>
  static Outcome of(const std::string& prefix, F work) {
    try {
      return {work(), {}, {}};
    } catch (const Error& error) {
      return {{}, error.code(), prefix + error.what()};
    } catch (const std::bad_alloc&) {
      return {{}, ErrorCode::out_of_memory, prefix + "the host ran out of memory"};
    } catch (const std::exception& error) {
      return {{}, ErrorCode::invalid_argument, prefix + error.what()};
    } catch (...) {
      return {{}, ErrorCode::invalid_argument, prefix + "a callback threw an exception"};
    }
  }

  T get() && {
    if (!value) throw Error(code, message);
    return std::move(*value);
  }
};

class Tree {
 public:
  explicit Tree(Team& team) : team_(team), rank_(team.rank()) {
    for (Index step = 1; (rank_ & step) == 0 && rank_ + step < team.size(); step *= 2)
      children_.push_back(static_cast<int>(rank_ + step));
  }

  [[nodiscard]] int rank() const { return rank_; }

  /// Gives every rank the bytes of rank 0.
  Bytes broadcast(Bytes bytes) {
    if (rank_ != 0) bytes = team_.receive(parent());
    for (auto child = children_.rbegin(); child != children_.rend(); ++child) team_.send(*child, bytes);
    return bytes;
  }

  /// On rank 0: what `work` gives on each rank, merged in the order of the ranks; or the lowest rank's failure.
  template <class F, class Merge>
  auto reduce(F work, Merge merge) {
    using Mine = Outcome<decltype(work())>;
    Mine mine = Mine::of(join("on rank ", rank_, ": "), work);
    for (const int child : children_) {
      const Bytes bytes = team_.receive(child);
      if (!mine.value) continue;
      mine = Mine::of("", [&] {
        merge(*mine.value, Reader(bytes).take<Mine>().get());
        return std::move(*mine.value);
      });
    }
    if (rank_ != 0) team_.send(parent(), to_bytes(mine));
    return mine;
  }

  /// As `reduce`, but every rank returns the value or throws the failure.
  template <class F, class Merge>
  auto all_reduce(F work, Merge merge) {
    const auto merged = reduce(work, merge);
    const Bytes bytes = broadcast(rank_ == 0 ? to_bytes(merged) : Bytes());
    return Reader(bytes).take<std::remove_const_t<decltype(merged)>>().get();
  }

 private:
  [[nodiscard]] int parent() const { return rank_ & (rank_ - 1); }

  Team& team_;
  int rank_;
  std::vector<int> children_;
};

}  // namespace linreg
