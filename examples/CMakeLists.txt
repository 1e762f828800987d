# Each example is also a test, which passes if it prints the product that its comment promises.
foreach(source IN ITEMS matmul.cpp plan.cpp four_bit_weights.cpp matmul.c)
  string(MAKE_C_IDENTIFIER "example_${source}" name)
  add_executable(${name} ${source})
  target_link_libraries(${name} PRIVATE gemmsmith::gemmsmith gemmsmith_options)
  add_test(NAME ${name} COMMAND ${name})
  set_tests_properties(${name} PROPERTIES PASS_REGULAR_EXPRESSION "^22 28 49 64\n$")
endforeach()
