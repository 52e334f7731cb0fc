find_package(PkgConfig REQUIRED)
pkg_check_modules(CHECK REQUIRED check)
# Static, so that the test program runs on a machine that has only the GPU's libraries.
list(TRANSFORM CHECK_LIBRARIES REPLACE "^(check.*|subunit)$" ":lib\\1.a")

file(GLOB sources CONFIGURE_DEPENDS *.c */*.c support/generate/*.c)
list(FILTER sources EXCLUDE REGEX "/fuzz/[^/]*$")
add_executable(gpuspk_tests ${sources})
gpuspk_own_code(gpuspk_tests)
# Each FOLDER/test_NAME.c is a suite, and defines add_NAME_tests().
file(GLOB suites RELATIVE ${CMAKE_CURRENT_SOURCE_DIR} CONFIGURE_DEPENDS */test_*.c)
list(TRANSFORM suites REPLACE "^.*/test_(.*)\\.c$" "X(\\1)")
list(JOIN suites " " suites)
file(CONFIGURE OUTPUT generated/suites.h CONTENT "#define EACH_SUITE(X) ${suites}\n")
target_include_directories(gpuspk_tests PRIVATE . ${CMAKE_CURRENT_BINARY_DIR}/generated)
target_link_libraries(gpuspk_tests PRIVATE gpuspk_formats_internal OpenMP::OpenMP_C PkgConfig::JANSSON
    ${CHECK_LIBRARIES})
set_target_properties(gpuspk_tests PROPERTIES
    OUTPUT_NAME gpuspk-tests RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR})
add_custom_command(TARGET gpuspk_tests POST_BUILD COMMAND ${CMAKE_COMMAND} -E copy_directory
    ${CMAKE_CURRENT_SOURCE_DIR}/fixtures ${PROJECT_BINARY_DIR}/fixtures)
add_dependencies(gpuspk_tests gpuspk_cli example_live example_phy)
# test_faults.c makes these fail, which works only with the internal archives.
foreach(function object_new host_scratch host_resize host_zeros)
    target_link_options(gpuspk_tests PRIVATE LINKER:--wrap=gpuspk_${function})
endforeach()
if(GPUSPK_HAS_CUDA)
    add_library(gpuspk_tests_cuda OBJECT library/callers_kernel.cu)
    target_include_directories(gpuspk_tests_cuda PRIVATE .)
    gpuspk_own_cuda(gpuspk_tests_cuda)
    target_link_libraries(gpuspk_tests PRIVATE $<TARGET_OBJECTS:gpuspk_tests_cuda> CUDA::cudart_static
        stdc++)
    set_target_properties(gpuspk_tests PROPERTIES LINKER_LANGUAGE C CUDA_ARCHITECTURES OFF)
    target_compile_definitions(gpuspk_tests PRIVATE HAVE_CUDA)
    target_include_directories(gpuspk_tests SYSTEM PRIVATE ${CUDAToolkit_INCLUDE_DIRS})
endif()

add_test(NAME suite COMMAND gpuspk_tests)
add_test(NAME api COMMAND Python3::Interpreter -B ${PROJECT_SOURCE_DIR}/scripts/api.py --check)
foreach(isa baseline avx2)
    add_test(NAME suite_${isa} COMMAND gpuspk_tests)
    set_tests_properties(suite_${isa} PROPERTIES
        ENVIRONMENT "GPUSPK_BACKEND=omp;GPUSPK_MAX_ISA=${isa};CK_INCLUDE_TAGS=kernels")
endforeach()
if(GPUSPK_HAS_CUDA)
    # The paths of smaller GPUs, on whichever there is. Without a GPU these skip at once.
    function(gpuspk_add_gpu_test name)
        add_test(NAME ${name} COMMAND sh -c
            "$0 info --backend cuda >/dev/null 2>&1 || exit 77; exec $1"
            $<TARGET_FILE:gpuspk_cli> $<TARGET_FILE:gpuspk_tests>)
        set_tests_properties(${name} PROPERTIES SKIP_RETURN_CODE 77 LABELS gpu
            ENVIRONMENT "GPUSPK_BACKEND=cuda;CK_FORK=no;${ARGN}")
    endfunction()
    gpuspk_add_gpu_test(suite_64kb GPUSPK_MAX_SHARED_KB=64 GPUSPK_MEMORY_POOLS=off CK_INCLUDE_TAGS=kernels)
    gpuspk_add_gpu_test(suite_99kb GPUSPK_MAX_SHARED_KB=99 CK_INCLUDE_TAGS=kernels)
    gpuspk_add_gpu_test(suite_tf32 NVIDIA_TF32_OVERRIDE=1 CK_RUN_SUITE=gpu)
endif()
add_test(NAME nvcc COMMAND ${CMAKE_CURRENT_SOURCE_DIR}/nvcc.sh)
if(NOT GPUSPK_SANITIZE)
    add_test(NAME exports COMMAND ${CMAKE_CURRENT_SOURCE_DIR}/exports.sh ${PROJECT_BINARY_DIR})
    add_test(NAME install COMMAND ${CMAKE_CURRENT_SOURCE_DIR}/install.sh ${PROJECT_BINARY_DIR})
endif()
