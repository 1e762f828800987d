/* Packed layouts, in the C subset of formats.h.
 *
 * A packed matrix is a grid of whole tiles, whose sides are powers of two. The layout's strides lead from tile to tile.
 * Within a tile, an element's position is a permutation of the low bits of its row and its column, which the packing
 * code lists in nibbles, from the position's lowest bit to its highest:
 *
 *     1 to 7: bit 0 to 6 of the row        9 to 15: bit 0 to 6 of the column
 *
 * So 0x1CBA9 is a tile of 2 rows and 16 columns in row-major order, and 0xCBA91 interleaves those two rows. The code 0
 * is a tile of one element: an ordinary strided matrix. Spare elements of the tiles at the edges hold zero bits. */
#pragma once

/* The base-2 logarithm of a tile's rows, or of its columns. */
PACKING_FUNCTION int tile_bits(unsigned long packing, int of_columns) {
  int bits = 0;
  for (; packing != 0; packing >>= 4U) bits += (int)((packing >> 3U) & 1U) == of_columns ? 1 : 0;
  return bits;
}

/* The part of an element's offset that its row, or its column, contributes. The offset is the sum of the two. */
PACKING_FUNCTION long packed_offset(unsigned long packing, int of_columns, long index, long tile_stride) {
  long offset = (index >> tile_bits(packing, of_columns)) * tile_stride;
  for (int place = 0; packing != 0; packing >>= 4U, ++place) {
    if ((int)((packing >> 3U) & 1U) == of_columns) offset += ((index >> ((packing & 7U) - 1U)) & 1) << place;
  }
  return offset;
}
