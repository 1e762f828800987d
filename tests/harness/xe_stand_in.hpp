// Software in the place of Intel's sub-group matrix instructions, as their specification describes them.
#pragma once

namespace gemmsmith::test {

/// OpenCL C for Hardware::preamble. A sub-group is LANES neighbouring work-items, which exchange their pieces of A
/// through local memory. It sees only what the instruction would, so a fragment that is loaded wrongly shows.
inline constexpr const char* xe_stand_in = R"(
#define SUB_GROUP_SIZE
#define SUB_GROUP_STATE __local RowPieces exchange[ITEMS]; \
  __local Column own_columns[ITEMS]; \
  __local ColumnSums own_sums[ITEMS];
#define OWN_ITEM get_local_id(0)
#define STAND_IN_VALUE(type, bytes, index) \
  (OPERAND_BITS == 8 ? (Sum)decode_integer(type, (bytes)[index]) \
                     : (Sum)decode_float(A_TYPE, (bytes)[2 * (index)] + 256 * (bytes)[2 * (index) + 1]))
#define MULTIPLY_FRAGMENTS(left, right, addend) ({ \
  const uint self = get_local_id(0); \
  exchange[self] = left; \
  own_columns[self] = right; \
  own_sums[self] = addend; \
  barrier(CLK_LOCAL_MEM_FENCE); \
  const int piece_steps = sizeof(A_PIECE) * 8 / OPERAND_BITS; \
  _Pragma("unroll 1") for (int term = 0; term < 8 * LANES * piece_steps; ++term) { \
    const int step = term / 8; \
    const __local A_PIECE* const piece = \
        (const __local A_PIECE*)&exchange[self / LANES * LANES + step / piece_steps] + term % 8; \
    ((__local Sum*)&own_sums[self])[term % 8] += \
        STAND_IN_VALUE(A_TYPE, (const __local uchar*)piece, step % piece_steps) * \
        STAND_IN_VALUE(B_TYPE, (const __local uchar*)&own_columns[self], step); \
  } \
  barrier(CLK_LOCAL_MEM_FENCE); \
  own_sums[self]; })
)";

}  // namespace gemmsmith::test
