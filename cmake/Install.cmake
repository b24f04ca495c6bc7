# `cmake --install` gives the library, its public headers, the program and what `find_package(Pullback)` reads. A wheel
# is the component `python`, which lays the binaries out inside the package.

include(CMakePackageConfigHelpers)
include(GNUInstallDirs)

set(package_folder ${CMAKE_INSTALL_LIBDIR}/cmake/Pullback)
install(TARGETS pullback EXPORT PullbackTargets INCLUDES DESTINATION ${CMAKE_INSTALL_INCLUDEDIR})
install(TARGETS pullback_supervisor RUNTIME DESTINATION ${CMAKE_INSTALL_LIBDIR})
install(EXPORT PullbackTargets NAMESPACE Pullback:: DESTINATION ${package_folder})
write_basic_package_version_file(PullbackConfigVersion.cmake COMPATIBILITY AnyNewerVersion)
install(FILES cmake/PullbackConfig.cmake ${PROJECT_BINARY_DIR}/PullbackConfigVersion.cmake DESTINATION ${package_folder})
install(FILES LICENSE DESTINATION ${CMAKE_INSTALL_DATAROOTDIR}/doc/pullback)
install(CODE "set(sources [[${PROJECT_SOURCE_DIR}/src]])\nset(include_folder [[${CMAKE_INSTALL_INCLUDEDIR}]])")
install(SCRIPT cmake/InstallHeaders.cmake)

if(PULLBACK_APPS)
  file(RELATIVE_PATH to_library ${CMAKE_INSTALL_FULL_BINDIR} ${CMAKE_INSTALL_FULL_LIBDIR})
  set_target_properties(pullback_cli PROPERTIES INSTALL_RPATH "$ORIGIN/..;$ORIGIN/${to_library}")
  install(TARGETS pullback_cli)
endif()

if(PULLBACK_PYTHON)
  # Nothing but a link to LLVM, which `auditwheel` follows and bundles. The library opens it when it first compiles.
  file(CONFIGURE OUTPUT empty.cpp CONTENT "")
  add_library(pullback_llvm MODULE ${PROJECT_BINARY_DIR}/empty.cpp)
  target_link_options(pullback_llvm PRIVATE LINKER:--no-as-needed)
  target_link_libraries(pullback_llvm PRIVATE ${PULLBACK_LLVM_LIBRARY})
  # The same for OpenBLAS, which the library opens when it first factorises a matrix.
  add_library(pullback_openblas MODULE ${PROJECT_BINARY_DIR}/empty.cpp)
  target_link_options(pullback_openblas PRIVATE LINKER:--no-as-needed)
  target_link_libraries(pullback_openblas PRIVATE ${PULLBACK_OPENBLAS_LIBRARY})
  set_target_properties(pullback_openblas PROPERTIES INSTALL_RPATH_USE_LINK_PATH ON)
  add_dependencies(_C pullback_openblas)

  set_target_properties(_C PROPERTIES INSTALL_RPATH $ORIGIN)
  install(TARGETS _C pullback pullback_llvm pullback_openblas
    LIBRARY DESTINATION pullback COMPONENT python EXCLUDE_FROM_ALL)
  # A C++ project can build against the package. The public headers need fmt's, in the library's own version.
  set(in_wheel COMPONENT python EXCLUDE_FROM_ALL)
  install(CODE "set(sources [[${PROJECT_SOURCE_DIR}/src]])\nset(include_folder pullback/include)" ${in_wheel})
  install(SCRIPT cmake/InstallHeaders.cmake ${in_wheel})
  install(TARGETS pullback_supervisor RUNTIME DESTINATION pullback ${in_wheel})
  get_target_property(fmt_headers fmt::fmt INTERFACE_INCLUDE_DIRECTORIES)
  install(DIRECTORY ${fmt_headers}/fmt DESTINATION pullback/include ${in_wheel})
  configure_file(cmake/WheelConfig.cmake.in wheel/PullbackConfig.cmake @ONLY)
  install(FILES ${PROJECT_BINARY_DIR}/wheel/PullbackConfig.cmake ${PROJECT_BINARY_DIR}/PullbackConfigVersion.cmake
    DESTINATION pullback/cmake/Pullback ${in_wheel})
  if(PULLBACK_APPS)
    install(TARGETS pullback_cli RUNTIME DESTINATION pullback/bin ${in_wheel})
  endif()
  if(SKBUILD)
    # Python reads a .pth file only at the top of site-packages.
    set(startup ${PROJECT_SOURCE_DIR}/python/pullback/_compat/startup)
    install(FILES ${startup}/pullback.pth ${startup}/_pullback_as_torch.py
      DESTINATION . COMPONENT python EXCLUDE_FROM_ALL)
  endif()
else()
  # Programs keep compiling against later releases, but must be built again. A wheel cannot hold these names' links.
  set_target_properties(pullback PROPERTIES VERSION ${PROJECT_VERSION} SOVERSION ${PROJECT_VERSION})
endif()
