#pragma once

#include <linreg/export.h>

#include <cstddef>
#include <functional>
#include <span>
#include <vector>

namespace linreg {

/// Processes that each hold some of a problem's rows. `linreg::mpi::Team` is one over an MPI communicator.
///
/// A call that is given a Team is collective: every rank makes it, with the same options and its own rows, which may
/// be none. Every rank gets the same bits, or the same Error. A Team serves one call at a time.
class LINREG_API Team {
 public:
  virtual ~Team() = default;

  [[nodiscard]] virtual int rank() const = 0;
  [[nodiscard]] virtual int size() const = 0;
  /// Messages from one rank to another arrive whole and in order.
  virtual void send(int to, std::span<const std::byte> message) = 0;
  virtual std::vector<std::byte> receive(int from) = 0;
};

/// Collective: each rank runs its own `work`, such as opening a GPU or adding rows. If that throws on any rank, all
/// throw the same Error, with the message of the lowest such rank, so none is left waiting in the next collective call.
LINREG_API void together(Team& team, const std::function<void()>& work);

}  // namespace linreg
