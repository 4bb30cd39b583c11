# What a wheel and a Debian package need beyond an installation.

if(TROUPE_BUNDLE)
  find_program(TROUPE_PATCHELF patchelf)
  if(NOT TROUPE_PATCHELF)
    message(FATAL_ERROR "Bundling PMIx, hwloc and UCX needs patchelf. Install it, or use this "
                        "machine's own with TROUPE_BUNDLE=OFF (pip: -C cmake.define.TROUPE_BUNDLE=OFF).")
  endif()
  pkg_get_variable(ucx_folder ucx libdir)
  # They are in a folder beside the core.
  set_property(TARGET troupe_core PROPERTY INSTALL_RPATH $ORIGIN)
  foreach(target troupe_core mpi_abi mpi mpirun troupe-info _core)
    if(TARGET ${target})
      get_property(folders TARGET ${target} PROPERTY INSTALL_RPATH)
      list(TRANSFORM folders APPEND /bundled)
      set_property(TARGET ${target} APPEND PROPERTY INSTALL_RPATH ${folders})
    endif()
  endforeach()
  install(CODE "
    set(core [[$<TARGET_FILE:troupe_core>]])
    set(ucx_folder [[${ucx_folder}]])
    set(patchelf [[${TROUPE_PATCHELF}]])")
  install(SCRIPT cmake/bundle.cmake)
endif()

# A prefix of its own keeps it from Debian's MPIs, which share /usr/bin/mpirun among themselves.
set(CPACK_GENERATOR DEB)
set(CPACK_PACKAGING_INSTALL_PREFIX /opt/troupe)
set(CPACK_PACKAGE_NAME troupe-mpi)
set(CPACK_PACKAGE_CONTACT "The Troupe project")
set(CPACK_PACKAGE_DESCRIPTION_SUMMARY "MPI library for launched jobs and running actors")
set(CPACK_PACKAGE_DESCRIPTION "Put /opt/troupe/bin on the PATH for its mpicc and mpirun.")
set(CPACK_DEBIAN_FILE_NAME DEB-DEFAULT)
set(CPACK_DEBIAN_PACKAGE_SHLIBDEPS ON)
set(CPACK_DEBIAN_PACKAGE_DEPENDS "libucx0 (>= 1.13)") # It is loaded on first need, and not linked.
set(CPACK_DEBIAN_PACKAGE_RECOMMENDS "g++, gfortran")
include(CPack)
