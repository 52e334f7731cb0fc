# The core's code, less the CPU kernels and the CUDA backend, as two archives in which the private
# functions can still be linked. Export.cmake makes the installed libraries from them.

find_package(OpenMP REQUIRED COMPONENTS C)
find_package(ZLIB REQUIRED)

# gpuspk_support needs no context, and each installed library has its own private copy of it.
file(GLOB support_sources CONFIGURE_DEPENDS src/io/*.c)
foreach(name error host_memory library parallel structs)
    list(APPEND support_sources ${PROJECT_SOURCE_DIR}/src/runtime/${name}.c)
endforeach()
file(GLOB_RECURSE sources CONFIGURE_DEPENDS
    src/runtime/*.c src/backend/*.c src/frontend/*.c src/backend_omp/*.c)
list(FILTER sources EXCLUDE REGEX "/simd/[^/]*$")
list(REMOVE_ITEM sources ${support_sources})
add_library(gpuspk_support STATIC ${support_sources})
add_library(gpuspk_internal STATIC ${sources})
target_sources(gpuspk_internal PRIVATE $<TARGET_OBJECTS:gpuspk_support>)

separate_arguments(openmp_flags UNIX_COMMAND "${OpenMP_C_FLAGS}")
foreach(target gpuspk_support gpuspk_internal)
    gpuspk_own_code(${target})
    target_compile_options(${target} PRIVATE ${openmp_flags})
    target_include_directories(${target} PRIVATE ${ZLIB_INCLUDE_DIRS})
endforeach()
add_dependencies(gpuspk_internal gpuspk_support)

# The eikonal update takes square roots, which must not be calls that set errno.
set_source_files_properties(src/backend_omp/tomography/bent.c PROPERTIES
    COMPILE_OPTIONS "-fno-math-errno;-fno-trapping-math")

# PUBLIC_CALL refuses the calls in these folders on a backend that leaves the family out.
foreach(family dense sparse solver network tomography spikes)
    file(GLOB_RECURSE members CONFIGURE_DEPENDS src/frontend/${family}/*.c)
    string(TOUPPER ${family} name)
    set_property(SOURCE ${members} APPEND PROPERTY COMPILE_DEFINITIONS
        GPUSPK_FAMILY=GPUSPK_FAMILY_${name})
endforeach()

# What a program must link beside the archive. Plain names and paths serve both CMake and
# pkg-config, and keep OpenMP's and CUDA's compiler flags out of the user's build.
set(GPUSPK_LINK_ITEMS ${OpenMP_C_LIBRARIES} ${ZLIB_LIBRARIES} m ${CMAKE_DL_LIBS})
list(FILTER GPUSPK_LINK_ITEMS EXCLUDE REGEX "libpthread")
list(TRANSFORM GPUSPK_LINK_ITEMS REPLACE ".*/lib(gomp|z)\\.so$" "\\1")
list(APPEND GPUSPK_LINK_ITEMS pthread)
set(GPUSPK_SUPPORT_LINK_ITEMS ${GPUSPK_LINK_ITEMS})
