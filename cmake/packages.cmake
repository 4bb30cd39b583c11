# What a wheel and a Debian package need beyond an installation.

if(TROUPE_BUNDLE)
  find_program(TROUPE_PATCHELF patchelf)
  execute_process(COMMAND ${TROUPE_PATCHELF} --version OUTPUT_VARIABLE patchelf_version)
  string(REGEX MATCH "[0-9.]+" patchelf_version "${patchelf_version}")
  if("${patchelf_version}" VERSION_LESS 0.19)
    unset(TROUPE_PATCHELF CACHE)
    message(FATAL_ERROR "Bundling PMIx, hwloc and UCX needs patchelf 0.19 or later. Install it with "
                        "pip, or use this machine's own libraries with TROUPE_BUNDLE=OFF "
                        "(pip: -C cmake.define.TROUPE_BUNDLE=OFF).")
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
  set(options --ucx ${ucx_folder} --patchelf ${TROUPE_PATCHELF})
  if(TROUPE_PORTABLE)
    find_file(TROUPE_CLI11_HEADER CLI/CLI.hpp REQUIRED)
    find_file(TROUPE_HIGHWAY_HEADER hwy/highway.h HINTS ${HIGHWAY_INCLUDE_DIRS} REQUIRED)
    list(APPEND options --portable --header ${TROUPE_CLI11_HEADER} --header ${TROUPE_HIGHWAY_HEADER})
  endif()
  install(CODE "set(bundle [[${Python3_EXECUTABLE};${PROJECT_SOURCE_DIR}/cmake/bundle.py;${options}]])")
  install(CODE [[
    list(TRANSFORM CMAKE_INSTALL_MANIFEST_FILES PREPEND "$ENV{DESTDIR}" OUTPUT_VARIABLE installed)
    execute_process(COMMAND ${bundle} --prefix "$ENV{DESTDIR}${CMAKE_INSTALL_PREFIX}" ${installed}
      COMMAND_ERROR_IS_FATAL ANY)]])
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
