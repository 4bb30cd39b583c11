find_package(Threads REQUIRED)
find_package(PkgConfig REQUIRED)
find_package(fmt 9 REQUIRED)
find_package(CLI11 2.1 REQUIRED)
pkg_check_modules(PMIX REQUIRED IMPORTED_TARGET pmix>=4.2)
pkg_check_modules(HWLOC REQUIRED IMPORTED_TARGET hwloc>=2.9)

# Only the headers of these two: UCX is loaded on first need, and Highway's library is not used.
pkg_check_modules(UCX REQUIRED ucx>=1.13)
pkg_check_modules(HIGHWAY REQUIRED libhwy>=1.0)
