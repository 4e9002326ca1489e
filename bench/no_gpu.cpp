#include "machine.hpp"

namespace linreg::bench {

std::unique_ptr<Machine> make_gpu() { throw Error(ErrorCode::device_unavailable, "this build has no CUDA"); }

}  // namespace linreg::bench
