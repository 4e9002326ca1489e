#include <linreg/mpi.h>

#include <linreg/mpi.hpp>

#include "api/c_api.hpp"
#include "base/errors.hpp"

namespace linreg::mpi {
namespace {

/// MPI counts in ints. A longer message goes in parts, of which the last is shorter than this.
constexpr std::size_t kLongestPart = std::size_t{1} << 30;

void check(int status) {
  if (status == MPI_SUCCESS) return;
  char text[MPI_MAX_ERROR_STRING] = {};
  int length = 0;
  MPI_Error_string(status, text, &length);
  fail(ErrorCode::team_failure, "MPI failed: ", text);
}

bool is_running() {
  int started = 0;
  int ended = 0;
  MPI_Initialized(&started);
  MPI_Finalized(&ended);
  return started != 0 && ended == 0;
}

void check_running() {
  if (!is_running()) fail(ErrorCode::invalid_argument, "a team can be used only between MPI_Init and MPI_Finalize");
}

}  // namespace

Team::Team(MPI_Comm communicator) {
  check_running();
  int between_groups = 0;
  if (communicator != MPI_COMM_NULL) check(MPI_Comm_test_inter(communicator, &between_groups));
  if (communicator == MPI_COMM_NULL || between_groups != 0)
    fail(ErrorCode::invalid_argument, "a team needs an intracommunicator");
  check(MPI_Comm_rank(communicator, &rank_));
  check(MPI_Comm_size(communicator, &size_));
  check(MPI_Comm_dup(communicator, &communicator_));  // It inherits the caller's handler of errors.
}

Team::~Team() {
  if (is_running()) MPI_Comm_free(&communicator_);
}

void Team::send(int to, std::span<const std::byte> message) {
  check_running();
  for (std::size_t part = kLongestPart; part == kLongestPart; message = message.subspan(part)) {
    part = std::min(message.size(), kLongestPart);
    check(MPI_Send(message.data(), static_cast<int>(part), MPI_BYTE, to, 0, communicator_));
  }
}

std::vector<std::byte> Team::receive(int from) {
  check_running();
  std::vector<std::byte> message;
  for (int part = kLongestPart; part == kLongestPart;) {
    MPI_Status status;
    check(MPI_Probe(from, 0, communicator_, &status));
    check(MPI_Get_count(&status, MPI_BYTE, &part));
    message.resize(message.size() + part);
    check(MPI_Recv(message.data() + message.size() - part, part, MPI_BYTE, from, 0, communicator_, MPI_STATUS_IGNORE));
  }
  return message;
}

}  // namespace linreg::mpi

linreg_status linreg_mpi_team(MPI_Comm communicator, linreg_team** team) {
  return linreg::call_from_c([&] {
    auto made = std::make_unique<linreg::CountingTeam>(std::make_unique<linreg::mpi::Team>(communicator));
    linreg::together(*made, [&] { linreg::required(team); });
    linreg::hand_over(team, [&] { return std::move(made); });
  });
}

linreg_status linreg_mpi_team_fortran(int communicator, linreg_team** team) {
  return linreg_mpi_team(linreg::mpi::is_running() ? MPI_Comm_f2c(communicator) : MPI_COMM_NULL, team);
}
