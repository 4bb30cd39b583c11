find_package(Threads REQUIRED)
find_package(PkgConfig REQUIRED)
find_package(fmt 9 REQUIRED)
find_package(CLI11 2.1 REQUIRED)
pkg_check_modules(PMIX REQUIRED IMPORTED_TARGET pmix>=4.2)
# Its options would turn our RPATH into a RUNPATH; layout.cmake says why that matters.
set_property(TARGET PkgConfig::PMIX PROPERTY INTERFACE_LINK_OPTIONS "")
pkg_check_modules(HWLOC REQUIRED IMPORTED_TARGET hwloc>=2.9)

# Only the headers of these two: UCX is loaded on first need, and Highway's library is not used.
pkg_check_modules(UCX REQUIRED ucx>=1.13)
pkg_check_modules(HIGHWAY REQUIRED libhwy>=1.0)

# The same goes for CUDA and NCCL. NVIDIA's wheels put them under nvidia/ in site-packages.
set(TROUPE_HAS_CUDA 0)
if(TROUPE_CUDA)
  set(hints ${CUDAToolkit_ROOT} ENV CUDA_HOME ENV CUDA_PATH ENV NCCL_HOME)
  find_path(CUDA_HEADERS cudaTypedefs.h HINTS ${hints} PATHS /usr/local/cuda
    PATH_SUFFIXES include nvidia/cu13/include)
  find_path(NCCL_HEADERS nccl.h HINTS ${hints} ${CUDA_HEADERS}
    PATH_SUFFIXES include nvidia/nccl/include)
  if(CUDA_HEADERS AND NCCL_HEADERS)
    file(STRINGS ${CUDA_HEADERS}/cudaTypedefs.h is_recent REGEX PFN_cuGetProcAddress_v12000)
  endif()
  if(is_recent)
    set(TROUPE_HAS_CUDA 1)
    set(cuda_headers ${CUDA_HEADERS} ${NCCL_HEADERS})
  endif()
endif()
if(NOT TROUPE_HAS_CUDA)
  set(needs "the headers of CUDA 12 or later (set CUDA_HOME) and nccl.h (set NCCL_HOME)")
  if(TROUPE_CUDA AND NOT TROUPE_CUDA STREQUAL AUTO)
    message(FATAL_ERROR "Device support needs ${needs}. To build without it, set TROUPE_CUDA=OFF "
                        "(pip: -C cmake.define.TROUPE_CUDA=OFF).")
  endif()
  message(NOTICE "Device support is off. It needs TROUPE_CUDA=ON, ${needs}.")
endif()
