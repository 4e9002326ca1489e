/// Fits over the ranks of an MPI communicator. Link linreg::mpi.
#pragma once

#include <mpi.h>

#include <linreg/linreg.hpp>

namespace linreg::mpi {

/// Give it to a call as `Options::team`. It talks on its own duplicate of the communicator, so it never meets the
/// caller's messages; making and destroying it are collective. Only the calling thread makes MPI calls.
class LINREG_API Team final : public linreg::Team {
 public:
  explicit Team(MPI_Comm communicator);
  ~Team() override;
  Team(const Team&) = delete;
  Team& operator=(const Team&) = delete;

  [[nodiscard]] int rank() const override { return rank_; }
  [[nodiscard]] int size() const override { return size_; }
  void send(int to, std::span<const std::byte> message) override;
  std::vector<std::byte> receive(int from) override;

 private:
  MPI_Comm communicator_ = MPI_COMM_NULL;
  int rank_ = 0;
  int size_ = 0;
};

}  // namespace linreg::mpi
