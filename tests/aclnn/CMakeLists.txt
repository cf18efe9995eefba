# The clients, as a project of their own that finds the installed package. `run` builds it.
cmake_minimum_required(VERSION 3.24)
project(aclnn_clients LANGUAGES C CXX)
find_package(tilewright REQUIRED)

file(GLOB sources c/*.c ../c/*.c)
add_executable(c_client ${sources})
target_include_directories(c_client PRIVATE ../c)
target_link_libraries(c_client PRIVATE tilewright::tilewright_aclnn tilewright::tilewright Threads::Threads m)

add_executable(cpp_client client.cpp)
target_link_libraries(cpp_client PRIVATE tilewright::tilewright_aclnn Threads::Threads)
