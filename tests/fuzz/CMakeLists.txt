# Each NAME.c here, with any files in NAME/, becomes the libFuzzer program fuzz_NAME. ctest gives each a short seeded run.
# Coverage guides the search through checks and plans. The kernels go without, which keeps them quick.
set(libraries tilewright)
if(TARGET tilewright_aclnn)
    list(APPEND libraries tilewright_aclnn)
    target_compile_options(tilewright_aclnn PRIVATE -fsanitize=fuzzer-no-link)
endif()
target_compile_options(tilewright_plain PRIVATE -fsanitize=fuzzer-no-link)

file(GLOB targets CONFIGURE_DEPENDS *.c)
set_source_files_properties(${targets} PROPERTIES COMPILE_OPTIONS -fsanitize=fuzzer-no-link)
foreach(target ${targets})
    cmake_path(GET target STEM name)
    file(GLOB parts CONFIGURE_DEPENDS ${name}/*.c)
    set_source_files_properties(${parts} PROPERTIES COMPILE_OPTIONS "-O2;-fno-sanitize=address") # They visit every byte.
    add_executable(fuzz_${name} ${target} ${parts} operators/input.c) # Every target draws its choices from there.
    target_link_libraries(fuzz_${name} PRIVATE ${libraries} m)
    target_link_options(fuzz_${name} PRIVATE -fsanitize=fuzzer)
    set_target_properties(fuzz_${name} PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR})
    add_test(NAME fuzz_${name} COMMAND fuzz_${name} -seed=1 -runs=20000 -max_total_time=25 -len_control=0 -max_len=512 -timeout=30 -verbosity=0)
endforeach()
