# Installs the archive, the headers, gpuspk.pc and the CMake package, all relocatable.

include(CMakePackageConfigHelpers)

install(TARGETS gpuspk EXPORT gpuspk)
install(DIRECTORY include/gpuspk TYPE INCLUDE)
install(FILES LICENSE TYPE DOC)
if(GPUSPK_CLI)
    install(TARGETS gpuspk_cli)
    if(TARGET gpuspk_mpi)
        install(TARGETS gpuspk_mpi)
    endif()
endif()

set(package_dir ${CMAKE_INSTALL_LIBDIR}/cmake/gpuspk)
install(EXPORT gpuspk NAMESPACE gpuspk:: FILE gpuspkConfig.cmake DESTINATION ${package_dir})
write_basic_package_version_file(gpuspkConfigVersion.cmake COMPATIBILITY AnyNewerVersion)
install(FILES ${PROJECT_BINARY_DIR}/gpuspkConfigVersion.cmake DESTINATION ${package_dir})

set(pc_libs "")
foreach(item IN LISTS GPUSPK_LINK_ITEMS)
    if(item MATCHES "^(/.*)/lib([^/]*)\\.(a|so)$")
        string(APPEND pc_libs " -L${CMAKE_MATCH_1} -l${CMAKE_MATCH_2}")
    else()
        string(APPEND pc_libs " -l${item}")
    endif()
endforeach()
file(RELATIVE_PATH pc_to_include ${CMAKE_INSTALL_FULL_LIBDIR}/pkgconfig
     ${CMAKE_INSTALL_FULL_INCLUDEDIR})
configure_file(pkgconfig/gpuspk.pc.in gpuspk.pc @ONLY)
install(FILES ${PROJECT_BINARY_DIR}/gpuspk.pc DESTINATION ${CMAKE_INSTALL_LIBDIR}/pkgconfig)
