// The C API of the queued calls and the caller's allocator.
#include "api/c_arguments.hpp"

using namespace linreg;         // NOLINT(google-build-using-namespace): the functions below are outside it.
using namespace linreg::c_api;  // NOLINT(google-build-using-namespace)

linreg_status linreg_device_cuda_with_allocator(int index, void* stream, size_t memory_limit,
                                                const linreg_allocator* allocator, linreg_device** device) {
  return call_from_c([&] {
    const linreg_allocator given = complete(&required(allocator));
    Allocator wrapped;
    if (given.allocate != nullptr && given.deallocate != nullptr) {
      wrapped = {[=](size_t bytes, void* on) { return given.allocate(bytes, on, given.context); },
                 [=](void* block, size_t bytes, void* on) { given.deallocate(block, bytes, on, given.context); }};
    }
    hand_over(device, [&] { return Device::cuda(index, stream, memory_limit, wrapped); });
  });
}

linreg_status linreg_queued_gradient(linreg_view x, linreg_view y, linreg_model_view model, linreg_gradient_output out,
                                     int32_t* status, const linreg_options* options) {
  return call_from_c([&] {
    const GradientOutput to{to_view(out.coefficients), to_optional_view(out.intercepts),
                            to_optional_view(out.mean_squared_errors), to_optional_view(out.loss)};
    queued_gradient(to_view(x), to_view(y), to_model_view(model), to, to_status(status), to_options(options));
  });
}

linreg_status linreg_queued_predict(linreg_view x, linreg_model_view model, linreg_view out, int32_t* status,
                                    const linreg_device* device) {
  return call_from_c(
      [&] { queued_predict(to_view(x), to_model_view(model), to_view(out), to_status(status), to_device(device)); });
}

linreg_status linreg_factorization_queued_solve(const linreg_factorization* factorization, linreg_view y,
                                                linreg_model_view out, int32_t* status) {
  return call_from_c(
      [&] { required(factorization).value.queued_solve(to_view(y), to_model_view(out), to_status(status)); });
}

linreg_status linreg_queued_check(int32_t status) {
  return call_from_c([&] { check(static_cast<QueuedStatus>(status)); });
}
