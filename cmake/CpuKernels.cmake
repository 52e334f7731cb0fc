# Compiles the simd/ folders of src/backend_omp once for each instruction set and real type.

set(instruction_sets baseline)
set(flags_baseline "")
if(GPUSPK_AVX AND CMAKE_SYSTEM_PROCESSOR MATCHES "x86_64|AMD64")
    list(APPEND instruction_sets avx2 avx512)
    set(flags_avx2 -mavx2 -mfma -mf16c)
    set(flags_avx512 ${flags_avx2} -mavx512f -mavx512vl -mavx512bw -mavx512dq
        -mprefer-vector-width=512)
    target_compile_definitions(gpuspk_internal PRIVATE GPUSPK_X86_KERNELS)
    list(PREPEND GPUSPK_LINK_ITEMS mvec)
endif()

file(GLOB kernels_32 CONFIGURE_DEPENDS src/backend_omp/simd/*.c src/backend_omp/*/simd/*.c)
set(kernels_64 ${kernels_32})
list(FILTER kernels_64 EXCLUDE REGEX "/(dense|network|spikes)/simd/[^/]*$|/convert\\.c$")

# Packing a pass's three sums into one vector would split their fused multiply-adds, and change the
# last bits of solutions.
set_source_files_properties(src/backend_omp/solver/simd/solver.c PROPERTIES
    COMPILE_OPTIONS -fno-tree-slp-vectorize)

foreach(isa IN LISTS instruction_sets)
    foreach(bits 32 64)
        set(target gpuspk_kernels_${isa}_${bits})
        add_library(${target} OBJECT ${kernels_${bits}})
        gpuspk_own_code(${target})
        target_compile_definitions(${target} PRIVATE GPUSPK_ISA=${isa} GPUSPK_REAL_BITS=${bits})
        target_compile_options(${target} PRIVATE
            ${flags_${isa}} -ffp-contract=fast -fno-math-errno -fno-trapping-math -fopenmp-simd)
        target_sources(gpuspk_internal PRIVATE $<TARGET_OBJECTS:${target}>)
    endforeach()
endforeach()
