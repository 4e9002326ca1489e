// Backend's algebra on cuBLAS and cuSOLVER, with the few kernels that those lack. Its comments hold here.
#pragma once

#include "cuda/libraries.hpp"

namespace linreg::cuda {

void gemm(Libraries& libraries, double alpha, const MatrixRef& a, const MatrixRef& b, double beta, const MatrixRef& c);
void syrk(Libraries& libraries, const MatrixRef& a, const MatrixRef& c);
void trmv(Libraries& libraries, const MatrixRef& u, Transpose transpose, const MatrixRef& x);
/// X <- U^-1 X on the left, or X U^-1 on the right.
void trsm(Libraries& libraries, cublasSideMode_t side, const MatrixRef& u, const MatrixRef& x,
          Transpose transpose = Transpose::no);
MatrixRef potrf(Libraries& libraries, const MatrixRef& h);
void potrs(Libraries& libraries, const MatrixRef& u, const MatrixRef& b);
/// Writes R to `r`.
void geqrf(Libraries& libraries, const MatrixRef& a, const MatrixRef& r);
/// The first eigenvalue is NaN if it fails.
void syevd(Libraries& libraries, const MatrixRef& a, const MatrixRef& values);
void gesvj(Libraries& libraries, const MatrixRef& a, const MatrixRef& v);

/// Copies the upper triangle of `from`, which may be `to`, and writes zeros below it. The diagonal becomes NaN unless
/// cuSOLVER's `info` is 0.
void keep_upper(Workspace& workspace, const MatrixRef& from, const MatrixRef& to, const int* info);

void run(Workspace& workspace, const UnifiedKernel& any);

}  // namespace linreg::cuda
