# The CMake package and the pkg-config file. Both find the rest relative to themselves, so an install can be moved.
include(CMakePackageConfigHelpers)

set(package_dir ${CMAKE_INSTALL_LIBDIR}/cmake/linreg)
install(EXPORT linreg NAMESPACE linreg:: DESTINATION ${package_dir})
if(LINREG_HAS_MPI)
  install(EXPORT linregMpi NAMESPACE linreg:: DESTINATION ${package_dir})
endif()
configure_package_config_file(cmake/linregConfig.cmake.in linregConfig.cmake INSTALL_DESTINATION ${package_dir}
                              PATH_VARS CMAKE_INSTALL_DATADIR)
write_basic_package_version_file(linregConfigVersion.cmake COMPATIBILITY SameMajorVersion)
install(FILES ${PROJECT_BINARY_DIR}/linregConfig.cmake ${PROJECT_BINARY_DIR}/linregConfigVersion.cmake
        DESTINATION ${package_dir})

file(RELATIVE_PATH pc_to_prefix ${CMAKE_INSTALL_FULL_LIBDIR}/pkgconfig ${CMAKE_INSTALL_PREFIX})
configure_file(cmake/linreg.pc.in linreg.pc @ONLY)
install(FILES ${PROJECT_BINARY_DIR}/linreg.pc DESTINATION ${CMAKE_INSTALL_LIBDIR}/pkgconfig)

function(install_pkg_config part description cflags)
  configure_file(cmake/linreg-part.pc.in linreg-${part}.pc @ONLY)
  install(FILES ${PROJECT_BINARY_DIR}/linreg-${part}.pc DESTINATION ${CMAKE_INSTALL_LIBDIR}/pkgconfig)
endfunction()
if(LINREG_HAS_FORTRAN)
  install_pkg_config(fortran "The module linreg, for ${CMAKE_Fortran_COMPILER_ID} ${CMAKE_Fortran_COMPILER_VERSION}"
                     "-I\${prefix}/${CMAKE_INSTALL_INCLUDEDIR}/linreg/fortran")
endif()
if(LINREG_HAS_MPI)
  install_pkg_config(mpi "Teams for linreg. MPI's compiler wrapper gives the flags of MPI itself" "")
endif()
