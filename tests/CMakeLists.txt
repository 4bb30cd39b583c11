find_package(GTest REQUIRED)

# Tests are built quickly; it is the library that they are there to check.
add_compile_options($<$<CONFIG:Release>:-O0>)
include_directories(${CMAKE_CURRENT_SOURCE_DIR})

file(GLOB_RECURSE unit_sources CONFIGURE_DEPENDS *.cpp)
list(FILTER unit_sources EXCLUDE REGEX "/tests/((abi|fuzz|mpi|system)/[^/]*|device/([a-z_]*/)?[^/]*)$")
add_executable(unit_tests ${unit_sources})
target_link_libraries(unit_tests PRIVATE troupe_launcher GTest::gmock_main)
troupe_compile_in_batches(unit_tests)
add_test(NAME unit COMMAND unit_tests --gtest_brief=1)
set_tests_properties(unit PROPERTIES LABELS unit TIMEOUT 900)
if(DEFINED ENV{CI})
  set_tests_properties(unit PROPERTIES FAIL_REGULAR_EXPRESSION SKIPPED)
endif()
if(TROUPE_SANITIZE MATCHES thread)
  # UCX's hook on madvise runs as a thread ends, when the sanitizer has already forgotten it.
  set_tests_properties(unit PROPERTIES ENVIRONMENT UCX_MEM_EVENTS=no)
endif()

# The handle layer alone, compiled for a third ABI, in one process with the standard front.
add_executable(abi_tests abi/addresses_test.cpp
  ${PROJECT_SOURCE_DIR}/src/mpi/handles.cpp ${PROJECT_SOURCE_DIR}/src/mpi/predefined_handles.cpp)
target_include_directories(abi_tests BEFORE PRIVATE abi)
target_link_libraries(abi_tests PRIVATE troupe_core mpi_abi GTest::gtest_main)
troupe_compile_in_batches(abi_tests)
add_test(NAME abi COMMAND abi_tests --gtest_brief=1)
set_tests_properties(abi PROPERTIES LABELS mpi TIMEOUT 60)

# Every rank runs every test, in step.
file(GLOB mpi_sources CONFIGURE_DEPENDS mpi/*.cpp)
add_executable(mpi_tests ${mpi_sources})
target_link_libraries(mpi_tests PRIVATE mpi_abi GTest::gmock)
troupe_compile_in_batches(mpi_tests)

function(add_mpi_test name ranks)
  add_test(NAME mpi.${name} COMMAND mpirun -n ${ranks}
    ${CMAKE_CROSSCOMPILING_EMULATOR} $<TARGET_FILE:mpi_tests> --gtest_brief=1)
  set_tests_properties(mpi.${name} PROPERTIES
    LABELS mpi TIMEOUT 180 ENVIRONMENT "UCX_TLS=tcp;UCX_NET_DEVICES=lo;${ARGN}")
endfunction()

foreach(ranks 1 2 3 8)
  add_mpi_test(one_node.${ranks} ${ranks})
endforeach()
foreach(ranks 4 5)
  add_mpi_test(two_ranks_a_node.${ranks} ${ranks} TROUPE_NODE_SIZE=2)
endforeach()
foreach(ranks 2 5)
  add_mpi_test(one_rank_a_node.${ranks} ${ranks} TROUPE_NODE_SIZE=1)
endforeach()
add_mpi_test(merged_with_children 2 TEST_CHILDREN=2 TROUPE_NODE_SIZE=3)
add_mpi_test(over_ucx.4 4 TROUPE_NODE_SIZE=2 TROUPE_ALWAYS_UCX=1)
add_mpi_test(over_ucx.threads 3 TROUPE_NODE_SIZE=1 TROUPE_ALWAYS_UCX=1 TEST_WITH_THREADS=1)

foreach(node_size 0 1)
  add_mpi_test(threads.${node_size} 3 TEST_WITH_THREADS=1 TROUPE_NODE_SIZE=${node_size})
  add_mpi_test(progress_thread.${node_size} 3 TROUPE_PROGRESS_THREAD=1 TROUPE_NODE_SIZE=${node_size})
endforeach()
# Every communicator has areas from its first call, and small calls go as large ones do.
add_mpi_test(forced_algorithms 5 TROUPE_NODE_SIZE=3 "GTEST_FILTER=*Collectives.*:Reductions.*"
  TROUPE_ALGORITHMS=allreduce=lanes,allreduce=sliced,reduce=lanes,bcast=lanes,reduce_scatter=lanes)
add_mpi_test(no_unexpected_payload 3 TROUPE_UNEXPECTED_LIMIT=0 "GTEST_FILTER=*Collectives.*")

# The C programs are built here so that the compiler's warnings and the linter see them. The system
# tests build them again as a user would.
file(GLOB c_programs CONFIGURE_DEPENDS
  system/*.c ${PROJECT_SOURCE_DIR}/mpi-examples/*.c ${PROJECT_SOURCE_DIR}/mpi-examples/*.cpp
  ${PROJECT_SOURCE_DIR}/benchmarks/*.c ${PROJECT_SOURCE_DIR}/benchmarks/cases/*.c)
add_library(c_programs OBJECT ${c_programs})
target_link_libraries(c_programs PRIVATE mpi_abi)
add_library(simulation OBJECT ${PROJECT_SOURCE_DIR}/benchmarks/scale_simulated.cpp)
target_link_libraries(simulation PRIVATE troupe_core)

if(TROUPE_HAS_CUDA)
  add_subdirectory(device)
endif()
