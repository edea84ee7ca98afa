# Serves colcon directly, and pip through setup.py.
cmake_minimum_required(VERSION 3.21)
project(uncertain_dynamics)

find_package(ament_cmake REQUIRED)
find_package(ament_cmake_python REQUIRED)
find_package(builtin_interfaces REQUIRED)
find_package(rosidl_default_generators REQUIRED)
find_package(std_msgs REQUIRED)

file(GLOB interfaces CONFIGURE_DEPENDS RELATIVE "${PROJECT_SOURCE_DIR}" msg/*.msg srv/*.srv)
rosidl_generate_interfaces(${PROJECT_NAME} ${interfaces} DEPENDENCIES builtin_interfaces std_msgs)

# The ROS wheels on PyPI export include folders of the machine that built them.
get_directory_property(python_bindings IMPORTED_TARGETS)
list(FILTER python_bindings INCLUDE REGEX "__rosidl_generator_py$")
foreach(binding IN LISTS python_bindings)
  get_target_property(exported ${binding} INTERFACE_INCLUDE_DIRECTORIES)
  if(exported)
    list(FILTER exported EXCLUDE REGEX "^/opt/python/")
    set_property(TARGET ${binding} PROPERTY INTERFACE_INCLUDE_DIRECTORIES "${exported}")
  endif()
endforeach()

# CMake will not export a path inside the source, which is where numpy is with a .venv here.
set(own_binding ${PROJECT_NAME}__rosidl_generator_py)
get_target_property(exported ${own_binding} INTERFACE_INCLUDE_DIRECTORIES)
if(exported)
  list(TRANSFORM exported REPLACE "^/.*" "$<BUILD_INTERFACE:\\0>")
  set_property(TARGET ${own_binding} PROPERTY INTERFACE_INCLUDE_DIRECTORIES "${exported}")
endif()

# rosidl has already made a Python package of this name, so the source is laid over it. Its empty
# __init__.py goes first: install() would keep it if the two had the same modification time.
# Links always replace it, and are made before any install(CODE) runs.
ament_get_python_install_dir(python_dir)
if(NOT AMENT_CMAKE_SYMLINK_INSTALL)
  install(CODE "file(REMOVE
    \"\$ENV{DESTDIR}\${CMAKE_INSTALL_PREFIX}/${python_dir}/${PROJECT_NAME}/__init__.py\")")
endif()
install(DIRECTORY ${PROJECT_NAME}/ DESTINATION "${python_dir}/${PROJECT_NAME}"
  PATTERN __pycache__ EXCLUDE)
install(DIRECTORY config launch resource DESTINATION share/${PROJECT_NAME}
  PATTERN __pycache__ EXCLUDE)
install(FILES pyproject.toml DESTINATION share/${PROJECT_NAME})

# `ros2 launch` and users' nodes run in the distribution's Python, and import this package there.
option(EXPORT_VENV "Put the venv of Python3_EXECUTABLE on the workspace's PYTHONPATH" ON)
execute_process(OUTPUT_VARIABLE venv_packages OUTPUT_STRIP_TRAILING_WHITESPACE
  COMMAND "${Python3_EXECUTABLE}" -c
  "import sys, sysconfig; print(sysconfig.get_path('platlib') * (sys.prefix != sys.base_prefix))")
if(EXPORT_VENV AND venv_packages)
  ament_environment_hooks(scripts/venv.dsv.in)
endif()

foreach(node controller decision excitation learner monitor navigator replay sampler)
  configure_file(scripts/node scripts/${node} COPYONLY)
  install(PROGRAMS "${PROJECT_BINARY_DIR}/scripts/${node}" DESTINATION lib/${PROJECT_NAME})
endforeach()

# pip makes these two from pyproject.toml instead.
function(install_command name module)
  configure_file(scripts/command.in scripts/${name} @ONLY)
  install(PROGRAMS "${PROJECT_BINARY_DIR}/scripts/${name}" DESTINATION bin)
endfunction()
install_command(uncertain-dynamics cli.main)
install_command(uncertain-dynamics-node nodes.main)

if(BUILD_TESTING)
  # The tests that tell whether a build works with its ROS. `make test` runs them all.
  foreach(name launch learner_node replay_node sampler_node)
    list(APPEND tests test/nodes/test_${name}.py)
  endforeach()
  add_test(NAME nodes WORKING_DIRECTORY "${PROJECT_SOURCE_DIR}"
    COMMAND "${Python3_EXECUTABLE}" -m pytest -p no:cacheprovider ${tests})
endif()

ament_export_dependencies(rosidl_default_runtime)
ament_package()
