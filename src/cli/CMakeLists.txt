find_package(PkgConfig REQUIRED)
pkg_check_modules(JANSSON REQUIRED IMPORTED_TARGET GLOBAL jansson)
pkg_check_modules(LIBZIP REQUIRED IMPORTED_TARGET GLOBAL libzip)
pkg_check_modules(LIBPNG REQUIRED IMPORTED_TARGET GLOBAL libpng)

# Generated data, for the demos, the tests and the benchmarks.
file(GLOB sources CONFIGURE_DEPENDS generate/*.c)
add_library(gpuspk_generate STATIC ${sources})
gpuspk_own_code(gpuspk_generate)
target_link_libraries(gpuspk_generate PUBLIC gpuspk m)

# Options, messages and reports, for the program and the benchmarks.
file(GLOB sources CONFIGURE_DEPENDS shell/*.c)
add_library(gpuspk_shell STATIC ${sources})
gpuspk_own_code(gpuspk_shell)
target_link_libraries(gpuspk_shell PUBLIC gpuspk PkgConfig::JANSSON)

file(GLOB sources CONFIGURE_DEPENDS *.c formats/*.c pictures/*.c spikes/*.c tomography/*.c)
add_executable(gpuspk_cli ${sources})
gpuspk_own_code(gpuspk_cli)
target_link_libraries(gpuspk_cli PRIVATE gpuspk_shell gpuspk_generate PkgConfig::LIBZIP PkgConfig::LIBPNG)
set_target_properties(gpuspk_cli PROPERTIES
    OUTPUT_NAME gpuspk RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR})
