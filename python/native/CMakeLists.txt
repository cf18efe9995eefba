# tilewright._native: limited API, so one binary serves every Python from 3.10, and not linked against PyTorch.
find_package(Python 3.10 REQUIRED COMPONENTS Interpreter Development.Module)

file(GLOB_RECURSE sources CONFIGURE_DEPENDS *.c)
Python_add_library(_native MODULE ${sources})
set_target_properties(_native PROPERTIES SUFFIX .abi3.so)
target_compile_definitions(_native PRIVATE Py_LIMITED_API=0x030A0000)
target_include_directories(_native PRIVATE .)
target_link_libraries(_native PRIVATE tilewright_static)
if(NOT APPLE)
    target_link_options(_native PRIVATE LINKER:--exclude-libs,ALL)
endif()

if(SKBUILD)
    install(TARGETS _native DESTINATION tilewright)
else()
    set_target_properties(_native PROPERTIES LIBRARY_OUTPUT_DIRECTORY ${PROJECT_SOURCE_DIR}/python/tilewright)
endif()
