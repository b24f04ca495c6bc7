# Defines the target Pullback::pullback.

include(CMakeFindDependencyMacro)
find_dependency(fmt)
include(${CMAKE_CURRENT_LIST_DIR}/PullbackTargets.cmake)
