# The CUDA backend where nvcc can build it, and its stand-in elsewhere. Sets GPUSPK_HAS_CUDA.

include(${CMAKE_CURRENT_LIST_DIR}/Nvcc.cmake)

set(no_cuda_reason "GPUSPK_CUDA is off")
if(GPUSPK_CUDA)
    find_program(GPUSPK_NVCC nvcc HINTS ENV CUDA_HOME ENV CUDA_PATH PATHS /usr/local/cuda
                 PATH_SUFFIXES bin)
    if(CMAKE_CUDA_COMPILER)
        set(nvcc_command ${CMAKE_CUDA_COMPILER})
    elseif(NOT "$ENV{CUDACXX}" STREQUAL "")
        separate_arguments(nvcc_command UNIX_COMMAND "$ENV{CUDACXX}")
    else()
        set(nvcc_command ${GPUSPK_NVCC})
    endif()
    if(NOT nvcc_command)
        set(no_cuda_reason "nvcc was not found")
    elseif(GPUSPK_WORKING_NVCC STREQUAL nvcc_command)
        set(no_cuda_reason "")
    else()
        gpuspk_try_nvcc("${nvcc_command}" no_cuda_reason)
    endif()
endif()

if(no_cuda_reason STREQUAL "")
    set(GPUSPK_HAS_CUDA ON)
    if(NOT CMAKE_CUDA_COMPILER AND "$ENV{CUDACXX}" STREQUAL "")
        set(CMAKE_CUDA_COMPILER ${GPUSPK_NVCC})
    endif()
    if("${CMAKE_CUDA_ARCHITECTURES}$ENV{CUDAARCHS}" STREQUAL "")
        gpuspk_choose_architectures("${nvcc_command}" CMAKE_CUDA_ARCHITECTURES)
        if(NOT PROJECT_IS_TOP_LEVEL) # a parent that enables CUDA after us expects a default
            set(CMAKE_CUDA_ARCHITECTURES "${CMAKE_CUDA_ARCHITECTURES}" CACHE STRING "CUDA architectures")
        elseif(NOT GPUSPK_CUDA_PORTABLE)
            set(CPACK_GPUSPK_NARROW_BUILD ${PROJECT_BINARY_DIR})
            set(CPACK_PROJECT_CONFIG_FILE ${CMAKE_CURRENT_LIST_DIR}/PortablePackage.cmake)
        endif()
    endif()
    enable_language(CUDA)
    find_package(CUDAToolkit ${GPUSPK_OLDEST_NVCC} REQUIRED)
    set(GPUSPK_WORKING_NVCC "${CMAKE_CUDA_COMPILER}" CACHE INTERNAL "")
    message(STATUS "gpuspk: building for CUDA architectures ${CMAKE_CUDA_ARCHITECTURES}")

    function(gpuspk_own_cuda target)
        gpuspk_own_code(${target})
        set_target_properties(${target} PROPERTIES CUDA_STANDARD 17 CUDA_RUNTIME_LIBRARY None
            CUDA_ARCHITECTURES "${CMAKE_CUDA_ARCHITECTURES}")
        target_compile_options(${target} PRIVATE -Xcompiler=-Wall,-Wextra,-Wconversion
            -Xfatbin=-compress-all "$<$<BOOL:${GPUSPK_WERROR}>:--Werror=all-warnings;-Xcompiler=-Werror>")
        target_compile_definitions(${target} PRIVATE CUB_WRAPPED_NAMESPACE=gpuspk_cub)
    endfunction()

    file(GLOB_RECURSE cuda_sources CONFIGURE_DEPENDS src/backend_cuda/*.cu)
    list(FILTER cuda_sources EXCLUDE REGEX "/sm90/[^/]*$")
    add_library(gpuspk_cuda OBJECT ${cuda_sources})
    gpuspk_own_cuda(gpuspk_cuda)
    target_compile_definitions(gpuspk_cuda PRIVATE
        GPUSPK_CUDA_LIBRARIES="${CUDAToolkit_LIBRARY_DIR}")

    # Warpgroup instructions exist only in sm_90a, whose code runs on no later GPU. They are built
    # if any of the architectures could run on compute capability 9.0.
    if(CUDAToolkit_VERSION VERSION_GREATER_EQUAL 12.5 AND
       CMAKE_CUDA_ARCHITECTURES MATCHES "(^|;)(90|all|native|[78].(-virtual)?(;|$))")
        file(GLOB sm90_sources CONFIGURE_DEPENDS src/backend_cuda/network/sm90/*.cu
            src/backend_cuda/network/tiles/sm90/*.cu)
        add_library(gpuspk_sm90 OBJECT ${sm90_sources})
        gpuspk_own_cuda(gpuspk_sm90)
        set_target_properties(gpuspk_sm90 PROPERTIES CUDA_ARCHITECTURES OFF)
        target_compile_options(gpuspk_sm90 PRIVATE -gencode=arch=compute_90a,code=sm_90a)
        set_source_files_properties(src/backend_cuda/network/driver.cu
            src/backend_cuda/network/tiles/methods.cu PROPERTIES COMPILE_DEFINITIONS GPUSPK_SM90_KERNELS)
        target_sources(gpuspk_internal PRIVATE $<TARGET_OBJECTS:gpuspk_sm90>)
    endif()

    # NVRTC gets these headers as text.
    set(nvrtc_headers "")
    foreach(header backend_cuda/tuning.h backend_cuda/tensor/walk.cuh kernels/tensor/arithmetic.h
            base/half.h)
        set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS src/${header})
        file(READ src/${header} text)
        string(APPEND nvrtc_headers "R\"header(${text})header\"\n")
    endforeach()
    file(CONFIGURE OUTPUT generated/nvrtc_headers.inc CONTENT "@nvrtc_headers@" @ONLY)
    target_include_directories(gpuspk_cuda PRIVATE ${PROJECT_BINARY_DIR}/generated)

    target_sources(gpuspk_internal PRIVATE $<TARGET_OBJECTS:gpuspk_cuda>)
    set_target_properties(gpuspk_internal PROPERTIES LINKER_LANGUAGE C CUDA_ARCHITECTURES OFF)
    get_target_property(cudart CUDA::cudart_static IMPORTED_LOCATION)
    list(PREPEND GPUSPK_LINK_ITEMS ${cudart} stdc++ rt)
else()
    set(GPUSPK_HAS_CUDA OFF)
    message(STATUS "gpuspk: building without CUDA, because ${no_cuda_reason}")
    target_sources(gpuspk_internal PRIVATE src/backend_cuda/absent.c)
endif()

target_sources(gpuspk_internal PRIVATE src/backend_cuda/presence.c)
target_link_libraries(gpuspk_internal PRIVATE ${GPUSPK_LINK_ITEMS})
