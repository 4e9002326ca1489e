// The linreg command inside the extension, so that a wheel holds the library's code once.
#include "command.hpp"

#include <nanobind/stl/vector.h>
#include <unistd.h>

#include <array>
#include <clocale>
#include <csignal>
#include <cstdio>

#include "cli/command_line.hpp"

namespace linreg::python {
namespace {

#ifdef LINREG_HAS_COMMAND

/// Undoes what Python's start did to the process, so that the command behaves as the program does.
void restore_c_defaults() {
  // A shell starts background jobs with SIGINT ignored, and Python then leaves it so.
  if (std::signal(SIGINT, SIG_DFL) == SIG_IGN) (void)std::signal(SIGINT, SIG_IGN);
  (void)std::signal(SIGPIPE, SIG_DFL);
  (void)std::signal(SIGXFSZ, SIG_DFL);
  (void)std::setlocale(LC_ALL, "C");
  // PYTHONUNBUFFERED takes away the buffer of C's stdout too.
  static std::array<char, BUFSIZ> buffer;
  (void)std::setvbuf(stdout, buffer.data(), isatty(STDOUT_FILENO) == 1 ? _IOLBF : _IOFBF, buffer.size());
}

int run_command(const std::vector<nanobind::bytes>& words) {
  std::vector<const char*> pointers;
  for (const nanobind::bytes& word : words) pointers.push_back(word.c_str());
  restore_c_defaults();
  return cli::run_command(static_cast<int>(pointers.size()), pointers.data());
}

#else

int run_command(const std::vector<nanobind::bytes>& /*words*/) {
  constexpr int kMachineFailed = 3;
  (void)std::fputs(
      "linreg: this package was built without the command, which needs CLI11, fast_float, fmt, nlohmann_json and "
      "libunistring. Install those and build it again, or install a wheel.\n",
      stderr);
  return kMachineFailed;
}

#endif

}  // namespace

void define_command(nanobind::module_& module) { module.def("run_command", run_command); }

}  // namespace linreg::python
