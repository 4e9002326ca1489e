// Small kernels that are written once and compiled into every backend, as Ginkgo's "unified" kernels are. To add one,
// write it under unified/ and list it here.
#pragma once

#include <variant>

#include "backend/unified/columnwise.hpp"
#include "backend/unified/elementwise.hpp"
#include "backend/unified/model.hpp"
#include "backend/unified/moments.hpp"
#include "backend/unified/new_targets.hpp"
#include "backend/unified/queued_solve.hpp"
#include "backend/unified/ridge.hpp"
#include "backend/unified/selectors.hpp"

namespace linreg {

struct UnifiedKernel
    : std::variant<unified::Accumulate, unified::AddConstant, unified::BeginCall, unified::CentreAndReflect,
                   unified::CentredGram, unified::ColumnMoments, unified::ColumnSquares, unified::Digits, unified::Fill,
                   unified::FinishGradient, unified::Gather, unified::Medians, unified::NormalizeLongest,
                   unified::Probes, unified::RidgeCoefficients, unified::RightSides, unified::Scatter, unified::Slice,
                   unified::Square, unified::Symmetrize, unified::TargetFrames,
                   // The search for a ridge penalty.
                   unified::DivideByShifted, unified::QuadraticForms,
                   // The solve of a kept factor.
                   unified::AdvanceFits, unified::ExpandFits, unified::GatherTargets, unified::JudgeDualFits,
                   unified::JudgeFits, unified::SampleTargets, unified::StepRightSides, unified::SubtractMultiple,
                   // Masks and labels.
                   unified::ClearLeftOut, unified::FoldMask, unified::WidenLabels> {
  using variant::variant;
};

/// Whether it is called for each element. The call operator of one that is called for each column is a template.
template <class Kernel>
concept Elementwise = std::is_member_function_pointer_v<decltype(&Kernel::operator())>;

}  // namespace linreg
