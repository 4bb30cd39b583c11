# The build folder is laid out as an installation is, so its bin/mpicc and bin/mpirun work in place.
# Every part finds the others by relative path, so either can be moved.

set(CMAKE_BUILD_RPATH_USE_ORIGIN ON)
set(CMAKE_INSTALL_RPATH_USE_LINK_PATH ON)

# A library with a RUNPATH would ignore the program's RPATH. Under conda's Python it would then load
# the system's C++ library, too old for SciPy, and half of each UCX.
string(APPEND CMAKE_SHARED_LINKER_FLAGS " -Wl,--disable-new-dtags")
string(APPEND CMAKE_MODULE_LINKER_FLAGS " -Wl,--disable-new-dtags")

function(troupe_place target folder)
  set_target_properties(${target} PROPERTIES
    BUILD_WITH_INSTALL_RPATH ON
    RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/${folder}
    LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/${folder})
  install(TARGETS ${target} DESTINATION ${folder})
endfunction()

function(troupe_install_built path)
  cmake_path(GET path PARENT_PATH folder)
  if(folder STREQUAL "bin")
    install(PROGRAMS ${PROJECT_BINARY_DIR}/${path} DESTINATION ${folder})
  else()
    install(FILES ${PROJECT_BINARY_DIR}/${path} DESTINATION ${folder})
  endif()
endfunction()

function(troupe_place_file source path)
  configure_file(${source} ${path} @ONLY)
  troupe_install_built(${path})
endfunction()

function(troupe_place_link target path)
  cmake_path(GET path PARENT_PATH folder)
  file(MAKE_DIRECTORY ${PROJECT_BINARY_DIR}/${folder})
  file(CREATE_LINK ${target} ${PROJECT_BINARY_DIR}/${path} SYMBOLIC)
  troupe_install_built(${path})
endfunction()
