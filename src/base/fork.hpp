// GNU's OpenMP hangs in the child of a fork, if the thread that forked had ever started a team, in anyone's code. So a
// child starts threads of its own. Ending the team before the fork, with omp_pause_resource_all, would also serve, but
// it loses the parent's threadprivate values.
#pragma once

#include <pthread.h>

#include <fstream>
#include <sstream>
#include <string>

namespace linreg {

/// Asks Linux, since the fork may have come before this library was loaded. See `flags` in proc_pid_stat(5).
inline bool has_forked_without_exec() {
  constexpr unsigned kForkNoExec = 0x40;  // PF_FORKNOEXEC.
  constexpr int kFieldsFromNameToFlags = 6;
  std::string stat;
  std::getline(std::ifstream("/proc/self/stat"), stat, '\0');
  std::istringstream fields(stat.substr(stat.rfind(')') + 1));
  std::string skipped;
  for (int field = 0; field < kFieldsFromNameToFlags; ++field) fields >> skipped;
  unsigned flags = 0;
  return fields >> flags && (flags & kForkNoExec) != 0;
}

/// Set as each of linreg's libraries loads, and again by every later fork.
inline bool is_forked_child = [] {
  pthread_atfork(nullptr, nullptr, [] { is_forked_child = true; });
  return has_forked_without_exec();
}();

}  // namespace linreg
