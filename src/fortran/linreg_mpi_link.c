/* The one reference to liblinreg_mpi, which a program without MPI must be able to do without.
 *
 * The linker takes this file from linreg's own archive only if the program makes a team. A program that compiles the
 * sources itself links them all, so there the reference is weak. */
#include <linreg/linreg.h>

/* From linreg/mpi.h, which needs MPI's header. */
linreg_status linreg_mpi_team_fortran(int communicator, linreg_team** team);

#ifndef LINREG_FORTRAN_ARCHIVE
#pragma weak linreg_mpi_team_fortran
#endif

linreg_status linreg_fortran_mpi_team(int communicator, linreg_team** team) {
#ifndef LINREG_FORTRAN_ARCHIVE
  if (!linreg_mpi_team_fortran) return linreg_refuse("a team needs linreg::mpi, which this program does not link");
#endif
  return linreg_mpi_team_fortran(communicator, team);
}
