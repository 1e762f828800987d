// Sorts the choices of experts by counting. A work-item takes an expert, and finds its choices in their order. The item
// after the last expert's takes the choices that name none.
//
// variant: CHOICE_TYPE, HAS_ROW_CHOICES, ITEMS
#include "opencl/common/device/elements.cl"

INLINE long expert_of(const struct RoutingParameters* parameters, const __global uchar* choices, long token,
                      long column) {
  const long offset = offset_of(parameters->choices, 0, token, column);
  const long expert = integer_of(CHOICE_TYPE, load_code(CHOICE_TYPE, choices + parameters->choices.offset, offset));
  return expert < 0 || expert >= parameters->experts ? parameters->experts : expert;
}

#define ARRAY(name) ((__global int*)(name + parameters.name##_offset))

__kernel __attribute__((reqd_work_group_size(ITEMS, 1, 1))) void route_tokens(
    const struct RoutingParameters parameters, const __global uchar* choices, __global uchar* group_ends,
    __global uchar* row_tokens, __global uchar* choice_rows, __global uchar* row_choices) {
  const long own = get_global_id(0);
  if (own > parameters.experts) return;
  int row = 0;
  for (long token = 0; token < parameters.tokens; ++token) {
    for (long column = 0; column < parameters.top_k; ++column)
      row += expert_of(&parameters, choices, token, column) < own;
  }
  const bool is_expert = own < parameters.experts;
  for (int token = 0, choice = 0; token < parameters.tokens; ++token) {
    for (long column = 0; column < parameters.top_k; ++column, ++choice) {
      if (expert_of(&parameters, choices, token, column) != own) continue;
      ARRAY(row_tokens)[row] = is_expert ? token : -1;
      ARRAY(choice_rows)[choice] = is_expert ? row : -1;
      if (HAS_ROW_CHOICES) ARRAY(row_choices)[row] = is_expert ? choice : -1;
      ++row;
    }
  }
  if (is_expert) ARRAY(group_ends)[own] = row;
}
