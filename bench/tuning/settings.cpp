#include "trials.hpp"

namespace linreg::tuning {
namespace {

using cuda::Tuning;

/// The default of one number, and then these multiples of it.
template <class T>
std::vector<Candidate> multiples(T Tuning::*number, std::initializer_list<double> factors) {
  std::vector<Candidate> candidates{{join(Tuning{}.*number)}};
  for (const double factor : factors) {
    Tuning tuning;
    tuning.*number = static_cast<T>(factor * static_cast<double>(tuning.*number));
    candidates.push_back({join(tuning.*number), tuning});
  }
  return candidates;
}

/// With rates that make the rung seem free, it is taken wherever it is allowed. The passes show whether it was.
Candidate rung(const char* name, Precision precision) { return {name, {.gram_rates = GramRates{precision, 1e9}}}; }

}  // namespace

void add_setting_trials(Trials& trials) {
  const auto add = [&](const char* choice, const std::vector<Candidate>& candidates,
                       std::initializer_list<Problem> problems) {
    for (const Problem& problem : problems) trials.push_back({choice, problem, candidates});
  };
  const auto on_host = [](Index d) { return Problem{.work = Work::fit, .d = d, .memory = Memory::host}; };
  const auto batches = [](Index size) { return Problem{.work = Work::mini_batches, .d = 32, .batch_size = size}; };

  add("waves", multiples(&Tuning::waves, {0.5, 2, 4}),
      {{Work::fit, 2}, {Work::fit, 32}, {Work::fit, 128}, {Work::gradient, 8}, {Work::gradient, 128}});
  add("largest_scratch", multiples(&Tuning::largest_scratch, {0.125, 0.25, 0.5, 2, 4}),
      {{Work::fit, 256}, {Work::fit, 512}, {Work::fit, 2048}, {Work::hc3, 256}});
  add("transfer_tile", multiples(&Tuning::transfer_tile, {0.125, 0.5, 2, 4}), {on_host(32)});
  add("lone_batch_values", multiples(&Tuning::lone_batch_values, {0.25, 8}), {batches(128), batches(512)});
  add("least_share_values", multiples(&Tuning::least_share_values, {0.25, 0.5, 2, 4}), {batches(1024), batches(8192)});
  add("least_strips_of_two_blocks", multiples(&Tuning::least_strips_of_two_blocks, {0.25, 0.5, 16}),
      {{Work::leave_one_out, 8}, {Work::leave_one_out, 32}, {Work::leave_one_out, 64}});

  const std::vector<Candidate> rungs{
      {"by the card's rates"}, rung("f64", Precision::f64), rung("f32", Precision::f32), rung("TF32", Precision::tf32)};
  const std::vector<Candidate> places{
      {"automatic", {}, Device::automatic}, {"cpu", {}, [] { return Device::cpu(); }}, {"cuda"}};
  for (Index d = 64; d <= 4096; d *= 2) add("precision", rungs, {{Work::fit, d}});
  for (Index d = 64; d <= 4096; d *= 2) add("device", places, {on_host(d)});
}

}  // namespace linreg::tuning
