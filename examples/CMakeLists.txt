# A project that uses the installed libraries:
#     cmake -S examples -B build/examples -DCMAKE_PREFIX_PATH=PREFIX && cmake --build build/examples
cmake_minimum_required(VERSION 3.24)
project(tilewright_examples C)
enable_testing()

if(PROJECT_IS_TOP_LEVEL)
    find_package(tilewright 0.1 REQUIRED)
endif()
set(LIBRARY tilewright::tilewright CACHE STRING "What the examples link: this, or tilewright::tilewright_static")

file(GLOB sources CONFIGURE_DEPENDS *.c)
foreach(source ${sources})
    cmake_path(GET source STEM name)
    add_executable(${name} ${source})
    target_link_libraries(${name} PRIVATE ${LIBRARY} m)
    add_test(NAME example_${name} COMMAND ${name})
endforeach()
