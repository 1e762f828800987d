# Each example is also a test, which passes if it prints the product that its comment promises.
foreach(source IN ITEMS matmul.cpp plan.cpp four_bit_weights.cpp experts.cpp matmul.c)
  string(MAKE_C_IDENTIFIER "example_${source}" name)
  add_executable(${name} ${source})
  target_link_libraries(${name} PRIVATE gemmsmith::gemmsmith gemmsmith_options)
  add_test(NAME ${name} COMMAND ${name})
  set_tests_properties(${name} PROPERTIES PASS_REGULAR_EXPRESSION "^22 28 49 64\n$")
endforeach()

find_package(CUDAToolkit QUIET)
if(TARGET CUDA::cudart)
  add_executable(example_cuda_runtime cuda_runtime.cpp)
  target_link_libraries(example_cuda_runtime PRIVATE gemmsmith::gemmsmith gemmsmith_options CUDA::cudart)
  add_test(NAME example_cuda_runtime COMMAND example_cuda_runtime)
  set_tests_properties(example_cuda_runtime PROPERTIES PASS_REGULAR_EXPRESSION "^22 28 49 64\n$"
    SKIP_REGULAR_EXPRESSION "^there is no GPU to use")
endif()
