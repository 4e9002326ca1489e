// What every public call on rows does first: it checks the problem, finds the hardware, and joins the other ranks.
#pragma once

#include "api/options.hpp"
#include "data/checks.hpp"
#include "data/row_passes.hpp"

namespace linreg {

/// The options that must be the same on all ranks.
template <class T>
Bytes shared_options(const T& options) {
  Bytes bytes;
  for_each_option(options, [&]<class Value>(const char* /*name*/, const Value& value) {
    if constexpr (!kIsLocalOption<Value>) write(bytes, value);
  });
  return bytes;
}

struct Call {
  const MatrixView& x;
  const MatrixView& y;
  const Options& options;
  Work work;
  /// Whatever else must be the same on all ranks.
  std::function<Bytes()> settings = [] { return Bytes(); };
  std::optional<Labels> labels{};
  /// As for RowPasses.
  std::span<const Responder> model_passes{};
  /// What an earlier call left where it computed, which holds this one to the same GPU.
  MatrixView kept{};
  std::optional<Labels> second_labels{};

  [[nodiscard]] Rows checked_rows() const {
    const Rows rows = checked_problem(x, y, options, options.team != nullptr);
    if (labels) check_labels(*labels, rows.count());
    if (second_labels) check_labels(*second_labels, rows.count());
    return rows;
  }

  void open(std::optional<LocalPasses>& local, const Device& device, const Rows& rows) const {
    local.emplace(device, rows, work, kept, labels.value_or(Labels{}), second_labels.value_or(Labels{}));
  }
};

template <class Body>
auto run_alone(const Call& call, Body& body) {
  const Rows rows = call.checked_rows();
  return with_cpu_fallback(call.options.device, rows, call.work, [&](const Device& device) {
    std::optional<LocalPasses> local;
    call.open(local, device, rows);
    RowPasses passes(*local);
    return body(passes);
  });
}

/// If a GPU fails where some rank only tried one, all ranks start again, and those that tried one take the CPU.
template <class Body>
auto run_on_team(const Call& call, Body& body) {
  for (Device device = call.options.device;;) {
    std::optional<LocalPasses> local;
    const auto open = [&] {
      const Rows rows = call.checked_rows();
      with_cpu_fallback(device, rows, call.work, [&](const Device& chosen) { call.open(local, chosen, rows); });
      return to_bytes(shared_options(call.options), call.settings());
    };
    RowPasses passes(*call.options.team, local, open, call.model_passes);
    try {
      const Bytes bytes = passes.lead_or_serve([&] { return to_bytes(body(passes)); });
      auto answer = Reader(bytes).take<decltype(body(passes))>();
      answer.device = passes.device();
      return answer;
    } catch (const Error& error) {
      if (!is_gpu_trouble(error) || !passes.has_tried_gpu()) throw;
    }
    if (passes.local().lease().has_tried_gpu()) device = Device::cpu();
  }
}

/// Returns `body(passes)`, on every rank if there is a team.
template <class Body>
auto run(const Call& call, Body body) {
  return guarded([&] { return call.options.team == nullptr ? run_alone(call, body) : run_on_team(call, body); });
}

}  // namespace linreg
