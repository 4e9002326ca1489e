/* Fits over the ranks of an MPI communicator, from C. Link linreg::mpi. */
#ifndef LINREG_MPI_H
#define LINREG_MPI_H

#include <linreg/linreg.h>
#include <mpi.h>

#ifdef __cplusplus
extern "C" {
#endif

/* As linreg::mpi::Team. It is collective, and so is linreg_team_free. */
LINREG_API linreg_status linreg_mpi_team(MPI_Comm communicator, linreg_team** team);
/* The same, for a Fortran handle. */
LINREG_API linreg_status linreg_mpi_team_fortran(int communicator, linreg_team** team);

#ifdef __cplusplus
}
#endif
#endif
