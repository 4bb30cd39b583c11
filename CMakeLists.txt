cmake_minimum_required(VERSION 3.25)
project(troupe VERSION 0.1.0 LANGUAGES C CXX)

option(TROUPE_BUILD_TESTS "Build the tests, examples and benchmark" OFF)
option(TROUPE_WARNINGS_AS_ERRORS "Fail on any compiler warning" OFF)
option(TROUPE_QUICK_BUILD "Optimise the MPICH front and the Python binding lightly, as for tests" OFF)
option(TROUPE_PYTHON "Build the Python package, which needs nanobind" OFF)
option(TROUPE_BUNDLE "Install copies of PMIx, hwloc and UCX too, as a wheel does" OFF)
option(TROUPE_PORTABLE "Bundle the verbs libraries too, and refer to no folder of this machine" OFF)
set(TROUPE_CUDA AUTO CACHE STRING "Support device buffers: ON, OFF, or AUTO for if the headers are found")
set(TROUPE_SANITIZE "" CACHE STRING "Sanitizers to build with, such as address,undefined")

include(cmake/compiler.cmake)
include(cmake/dependencies.cmake)
include(cmake/layout.cmake)

# The core is everything below the MPI entry points. It holds all state, so a process has one of it
# whichever ABI fronts it loads.
file(GLOB_RECURSE core_sources CONFIGURE_DEPENDS
  src/base/*.cpp src/data/*.cpp src/memory/*.cpp src/device/*.cpp src/bootstrap/*.cpp
  src/transport/*.cpp src/peers/*.cpp src/rendezvous/*.cpp src/engine/*.cpp src/diagnosis/*.cpp
  src/communicator/*.cpp src/window/*.cpp src/io/*.cpp src/runtime/*.cpp
  collectives/*.cpp pmix/*.cpp topology/*.cpp)
if(TROUPE_HAS_CUDA)
  list(FILTER core_sources EXCLUDE REGEX "/src/device/absent.cpp$")
else()
  list(FILTER core_sources EXCLUDE REGEX "/src/device/cuda/[^/]*$")
endif()
add_library(troupe_core SHARED ${core_sources})
target_include_directories(troupe_core SYSTEM PRIVATE ${cuda_headers})
target_include_directories(troupe_core PUBLIC . src)
target_include_directories(troupe_core SYSTEM PUBLIC ${UCX_INCLUDE_DIRS} ${HIGHWAY_INCLUDE_DIRS})
target_compile_definitions(troupe_core PUBLIC TROUPE_VERSION="${PROJECT_VERSION}")
target_link_libraries(troupe_core
  PUBLIC fmt::fmt Threads::Threads PkgConfig::HWLOC PRIVATE PkgConfig::PMIX ${CMAKE_DL_LIBS})
# Highway includes this file once for each instruction set. Its assertions would need its library.
set_source_files_properties(src/data/vector_kernels.cpp
  PROPERTIES COMPILE_DEFINITIONS HWY_IS_DEBUG_BUILD=0 SKIP_UNITY_BUILD_INCLUSION ON)
# Its flattened function would take in the rest of a batch.
set_source_files_properties(src/engine/messaging.cpp PROPERTIES SKIP_UNITY_BUILD_INCLUSION ON)
# In a batch, the compiler runs out of room to inline the path of a small collective.
set_source_files_properties(collectives/collectives.cpp collectives/node/movement.cpp
  collectives/node/reductions.cpp PROPERTIES SKIP_UNITY_BUILD_INCLUSION ON)
troupe_compile_in_batches(troupe_core)
set_target_properties(troupe_core PROPERTIES OUTPUT_NAME troupe-core)
troupe_export_only(troupe_core cmake/core.map)
# UCX, PMIx and hwloc keep pointers to our hooks, and may outlive a dlclose of Troupe.
target_link_options(troupe_core PRIVATE LINKER:-z,nodelete)
troupe_place(troupe_core lib/troupe)

# An empty library; src/device/load_watcher.h says what for.
file(CONFIGURE OUTPUT empty.c CONTENT "typedef int nothing;\n")
add_library(troupe-empty MODULE ${PROJECT_BINARY_DIR}/empty.c)
troupe_place(troupe-empty lib/troupe)
add_dependencies(troupe_core troupe-empty)

# A front is the entry points, compiled against one ABI's mpi.h, which selects its file in src/mpi/abi.
file(GLOB front_sources CONFIGURE_DEPENDS src/mpi/*.cpp)
file(GLOB mpich_sources CONFIGURE_DEPENDS src/mpi/mpich/*.cpp)
function(troupe_add_front name soname_version header_folder install_folder core_folders)
  add_library(${name} SHARED ${front_sources} ${ARGN})
  target_include_directories(${name} PUBLIC ${header_folder} include)
  target_link_libraries(${name} PRIVATE troupe_core)
  set_target_properties(${name} PROPERTIES SOVERSION ${soname_version} INSTALL_RPATH "${core_folders}")
  troupe_compile_in_batches(${name})
  troupe_export_only(${name} cmake/front.map)
  troupe_place(${name} ${install_folder})
endfunction()

# The second path to the core serves when this is loaded through the link in lib/troupe.
troupe_add_front(mpi_abi 1 include lib "$ORIGIN/troupe;$ORIGIN")
troupe_add_front(mpi 12 src/mpi/mpich lib/troupe/mpich "$ORIGIN/.." ${mpich_sources})
if(TROUPE_QUICK_BUILD)
  troupe_optimise_lightly(mpi)
endif()
include(cmake/fortran.cmake)

# Programs name MPICH's C++ library without using it.
add_library(mpicxx SHARED ${PROJECT_BINARY_DIR}/empty.c)
set_target_properties(mpicxx PROPERTIES SOVERSION 12)
troupe_place(mpicxx lib/troupe/mpich)

file(GLOB launcher_sources CONFIGURE_DEPENDS src/launcher/*.cpp)
list(FILTER launcher_sources EXCLUDE REGEX "/main.cpp$")
add_library(troupe_launcher STATIC ${launcher_sources})
target_link_libraries(troupe_launcher PUBLIC troupe_core)
troupe_compile_in_batches(troupe_launcher)
add_executable(mpirun src/launcher/main.cpp)
target_link_libraries(mpirun PRIVATE troupe_launcher)
troupe_place(mpirun bin)

add_executable(troupe-info src/tools/info.cpp src/tools/check.cpp)
target_link_libraries(troupe-info PRIVATE troupe_core mpi_abi CLI11::CLI11)
troupe_place(troupe-info bin)
troupe_optimise_lightly(troupe_launcher mpirun troupe-info)
set_target_properties(mpirun troupe-info PROPERTIES INSTALL_RPATH "$ORIGIN/../lib/troupe;$ORIGIN/../lib")

troupe_place_file(include/mpi.h include/mpi.h)
troupe_place_file(include/mpi-ext.h include/mpi-ext.h)
troupe_place_file(include/troupe.h include/troupe.h)
troupe_place_file(include/troupe/mpi-functions.h include/troupe/mpi-functions.h)
troupe_place_file(src/tools/mpicc bin/mpicc)
troupe_place_file(cmake/troupe.pc.in lib/pkgconfig/troupe.pc)
troupe_place_file(LICENSE share/doc/troupe/LICENSE)
troupe_place_link(mpicc bin/mpicxx)
troupe_place_link(mpicc bin/mpic++)
troupe_place_link(mpirun bin/mpiexec)
# mpirun puts this folder on the library path, where all of lib might hide a program's own libraries.
troupe_place_link(../libmpi_abi.so.1 lib/troupe/libmpi_abi.so.1)

# Debian's names.
troupe_place_link(libmpi.so.12 lib/troupe/mpich/libmpich.so.12)
troupe_place_link(libmpifort.so.12 lib/troupe/mpich/libmpichfort.so.12)
troupe_place_link(libmpicxx.so.12 lib/troupe/mpich/libmpichcxx.so.12)

if(TROUPE_PYTHON)
  add_subdirectory(python)
endif()
include(cmake/packages.cmake)
if(TROUPE_BUILD_TESTS)
  enable_testing()
  add_subdirectory(tests)
endif()
