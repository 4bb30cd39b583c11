include_directories(SYSTEM ${cuda_headers})

# The stand-ins have the real libraries' names, and are never installed.
set(stand_ins ${CMAKE_CURRENT_BINARY_DIR}/stand_ins)
function(add_stand_in name version)
  file(GLOB sources CONFIGURE_DEPENDS stand_ins/${name}_*.cpp)
  add_library(${name}_stand_in SHARED ${sources})
  troupe_compile_in_batches(${name}_stand_in)
  target_link_libraries(${name}_stand_in PUBLIC Threads::Threads ${ARGN})
  target_link_options(${name}_stand_in PRIVATE LINKER:-Bsymbolic-functions)
  set_target_properties(${name}_stand_in PROPERTIES
    OUTPUT_NAME ${name} SOVERSION ${version} LIBRARY_OUTPUT_DIRECTORY ${stand_ins})
endfunction()
add_stand_in(cuda 1)
add_stand_in(nccl 2 cuda_stand_in)

# These record no path to the stand-ins, so that they run on the real libraries too.
function(add_device_program name)
  add_executable(${name} ${ARGN})
  target_link_libraries(${name} PRIVATE mpi_abi troupe_core cuda_stand_in)
  add_dependencies(${name} nccl_stand_in)
  set_target_properties(${name} PROPERTIES BUILD_WITH_INSTALL_RPATH ON
    INSTALL_RPATH "${PROJECT_BINARY_DIR}/lib;${PROJECT_BINARY_DIR}/lib/troupe"
    INSTALL_RPATH_USE_LINK_PATH OFF)
endfunction()

file(GLOB test_sources CONFIGURE_DEPENDS *_test.cpp)
add_device_program(device_tests ${test_sources} ${PROJECT_SOURCE_DIR}/tests/mpi/main.cpp)
troupe_compile_in_batches(device_tests)
target_link_libraries(device_tests PRIVATE GTest::gmock)
add_device_program(device_scenarios scenarios.cpp)
add_device_program(device_benchmark ${PROJECT_SOURCE_DIR}/benchmarks/device.cpp)
target_link_libraries(device_benchmark PRIVATE nccl_stand_in)

function(add_device_test name ranks)
  add_test(NAME device.${name} COMMAND ${CMAKE_CURRENT_SOURCE_DIR}/run ${stand_ins}
    $<TARGET_FILE:mpirun> -n ${ranks} $<TARGET_FILE:device_tests> --gtest_brief=1)
  set_tests_properties(device.${name} PROPERTIES
    LABELS device TIMEOUT 300 ENVIRONMENT "UCX_TLS=tcp;UCX_NET_DEVICES=lo;${ARGN}")
endfunction()

foreach(ranks 1 2 3)
  add_device_test(one_node.${ranks} ${ranks})
endforeach()
add_device_test(two_nodes 4 TROUPE_NODE_SIZE=2)
add_device_test(one_gpu 2 STAND_IN_GPUS=1)
add_device_test(threads 2 TEST_WITH_THREADS=1 TROUPE_PROGRESS_THREAD=1)

# That the stand-ins enforce each rule, and that the real libraries have what Troupe asks of them.
find_library(REAL_NCCL libnccl.so.2 HINTS ${NCCL_HEADERS}/../lib)
find_library(DRIVER_STUB libcuda.so HINTS ${CUDA_HEADERS}/..
  PATH_SUFFIXES lib/stubs lib64/stubs targets/x86_64-linux/lib/stubs)
file(GLOB contract_sources CONFIGURE_DEPENDS contracts/*_test.cpp)
add_executable(contract_tests ${contract_sources})
troupe_compile_in_batches(contract_tests)
target_link_libraries(contract_tests PRIVATE nccl_stand_in GTest::gmock_main ${CMAKE_DL_LIBS})
target_include_directories(contract_tests PRIVATE ${PROJECT_SOURCE_DIR}/src)
target_compile_definitions(contract_tests PRIVATE REAL_NCCL="${REAL_NCCL}" DRIVER_STUB="${DRIVER_STUB}")
add_test(NAME device.contracts COMMAND contract_tests --gtest_brief=1)
set_tests_properties(device.contracts PROPERTIES LABELS device TIMEOUT 120)
