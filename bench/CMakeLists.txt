# Tools for those who work on the library. They reach inside it, and are built with the tests.
foreach(tool IN ITEMS time_candidates fit_cost_model)
  add_executable(${tool} cost_model/${tool}.cpp)
  target_include_directories(${tool} PRIVATE "${PROJECT_SOURCE_DIR}")
  target_link_libraries(${tool} PRIVATE gemmsmith_objects gemmsmith_fmt gemmsmith_options)
  target_compile_options(${tool} PRIVATE -O1)
endforeach()

foreach(tool IN ITEMS cold_costs planning_costs)
  add_executable(${tool} tools/${tool}.cpp)
  target_include_directories(${tool} PRIVATE "${PROJECT_SOURCE_DIR}")
  target_link_libraries(${tool} PRIVATE gemmsmith gemmsmith_fmt gemmsmith_options)
endforeach()

add_executable(launch_costs tools/launch_costs.cpp ../src/cuda/runtime/driver.cpp ../src/support/format.cpp ../cli/bench/peers/cublas_formula.cpp
  ../cli/bench/peers/cublas_peer.cpp ../cli/bench/peers/gate_pass.cpp ../cli/bench/peers/peer.cpp)
target_include_directories(launch_costs PRIVATE ../src)
target_link_libraries(launch_costs PRIVATE gemmsmith_oracle gemmsmith_workload gemmsmith gemmsmith_options ${CMAKE_DL_LIBS})
gemmsmith_compile_by_folder(launch_costs 1)
set_source_files_properties(../src/support/format.cpp PROPERTIES SKIP_UNITY_BUILD_INCLUSION ON)
target_compile_options(launch_costs PRIVATE -O1)

add_executable(beside_f32 tools/beside_f32.cpp)
target_link_libraries(beside_f32 PRIVATE gemmsmith_oracle gemmsmith_workload gemmsmith::gemmsmith gemmsmith_options)

add_executable(blas_calls tools/blas_calls.cpp)
target_link_libraries(blas_calls PRIVATE gemmsmith_workload gemmsmith::gemmsmith gemmsmith_options ${CMAKE_DL_LIBS})
target_compile_options(blas_calls PRIVATE -O1)

find_library(GEMMSMITH_XSMM xsmm)
find_library(GEMMSMITH_XSMM_WITHOUT_BLAS xsmmnoblas)
if(GEMMSMITH_XSMM AND GEMMSMITH_XSMM_WITHOUT_BLAS)
  add_executable(small_products tools/small_products.cpp)
  target_link_libraries(small_products PRIVATE gemmsmith::gemmsmith gemmsmith_workload gemmsmith_options
    "${GEMMSMITH_XSMM}" "${GEMMSMITH_XSMM_WITHOUT_BLAS}" Threads::Threads ${CMAKE_DL_LIBS})
endif()
