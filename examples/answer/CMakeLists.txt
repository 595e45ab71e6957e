cmake_minimum_required(VERSION 3.22)
project(answer LANGUAGES CXX)

find_package(isobit 0.1 REQUIRED)
add_executable(answer answer.cpp)
target_link_libraries(answer PRIVATE isobit::isobit)
