file(GLOB_RECURSE sources CONFIGURE_DEPENDS *.cpp)
# The benchmark times CUDA graphs and OpenCL queues, for which it borrows the library's declarations of the drivers.
add_executable(gemmsmith_command ${sources} ../src/cuda/runtime/driver.cpp ../src/cuda/runtime/graph_timer.cpp
  ../src/opencl/runtime/library.cpp ../src/support/format.cpp)
target_include_directories(gemmsmith_command PRIVATE ../src)
target_link_libraries(gemmsmith_command PRIVATE gemmsmith_oracle gemmsmith_workload gemmsmith gemmsmith_cli11
  gemmsmith_json gemmsmith_opencl_headers gemmsmith_options Threads::Threads ${CMAKE_DL_LIBS})
set_target_properties(gemmsmith_command PROPERTIES OUTPUT_NAME gemmsmith)
# Little here is hot, and optimising it fully doubles the time of the build.
target_compile_options(gemmsmith_command PRIVATE -O1)
gemmsmith_compile_by_folder(gemmsmith_command 2)
set_source_files_properties(../src/support/format.cpp PROPERTIES SKIP_UNITY_BUILD_INCLUSION ON)
set_source_files_properties(main.cpp PROPERTIES COMPILE_OPTIONS -O0)
# The loop that measures the peak rate must become fused multiply-adds.
set_source_files_properties(bench/timers/cpu_ceilings.cpp PROPERTIES COMPILE_OPTIONS "-O3;-ffp-contract=fast")
