/* The matrix product, out = start + a b.

   A tile of TILE_ROWS rows and two vectors of `out` stays in registers while the sum runs. For that, `b` is
   first copied into panels as wide as a tile. Each element is summed in the same order wherever its row
   stands, so an agent's result does not depend on the batch that it is in. */

#pragma once

#include "vector.h"

enum {
    PANEL_COLUMNS = 2 * LANES,
    /* These keep the operands in cache. */
    BLOCK_ROWS = 48,    /* rows of `a` that meet every panel before the next rows do */
    BLOCK_DEPTH = 256,  /* terms of the sum that are taken at once */
    GRADIENT_ROWS = 96, /* rows whose share of a kernel's gradient is added at once */
};

static const Matrix ZEROS = {0};

/* A matrix [depth, columns] as [panels, depth, PANEL_COLUMNS], with zeros after its last column. */
typedef struct {
    float *data;
    long depth, columns;
} Panels;

/* Room for the panels of any matrix up to this size. */
static float *panel_room(Scratch *scratch, long depth, long columns) {
    long panels = (columns + PANEL_COLUMNS - 1) / PANEL_COLUMNS;
    return scratch_matrix(scratch, panels * depth, PANEL_COLUMNS).data;
}

/* Fills a panel from a matrix whose columns, and not its rows, lie together in memory. */
static void pack_transposed(Matrix panel, Matrix from) {
    for (long j = 0; j < PANEL_COLUMNS; j += LANES)
        for (long k = 0; k < from.rows; k += LANES) {
            Vector square[LANES];
            UNROLLED_FOR (int i = 0; i < LANES; i++)
                square[i] = j + i < from.columns ? load(row(transposed(from), j + i), k, from.rows) : all(0);
            transpose(square);
            UNROLLED_FOR (int i = 0; i < LANES; i++)
                if (k + i < from.rows) store(row(panel, k + i), j, PANEL_COLUMNS, square[i]);
        }
}

static Panels pack_into(float *room, Matrix b) {
    for (long first = 0; first < b.columns; first += PANEL_COLUMNS) {
        Matrix from = columns_of(b, first, least(PANEL_COLUMNS, b.columns - first));
        Matrix panel = matrix(room + first * b.rows, b.rows, PANEL_COLUMNS);
        if (from.column_step != 1)
            pack_transposed(panel, from);
        else
            for (long k = 0; k < from.rows; k++)
                for (long j = 0; j < PANEL_COLUMNS; j += LANES)
                    store(row(panel, k), j, PANEL_COLUMNS, load(row(from, k), j, from.columns));
    }
    return (Panels){room, b.rows, b.columns};
}

static Panels pack(Scratch *scratch, Matrix b) {
    float *room = panel_room(scratch, b.rows, b.columns);
    return room ? pack_into(room, b) : (Panels){0};
}

/* The tile that begins at row `top`. `rows` and `vectors` are constants wherever this is inlined, so that
   the loops over them unroll and `sums` becomes registers. */
INLINE void multiply_tile(Matrix out, Matrix start, Matrix a, const float *panel, long top, int rows,
                          int vectors) {
    Vector sums[TILE_ROWS][2];
    UNROLLED_FOR (int i = 0; i < rows; i++)
        UNROLLED_FOR (int v = 0; v < vectors; v++)
            sums[i][v] = start.data ? load(row(start, top + i), v * LANES, out.columns) : all(0);

    const float *column = row(a, top);
#pragma GCC unroll 4
    for (long k = 0; k < a.columns; k++) {
        UNROLLED_FOR (int i = 0; i < rows; i++)
            UNROLLED_FOR (int v = 0; v < vectors; v++)
                sums[i][v] += column[i * a.row_step] * load(panel, v * LANES, PANEL_COLUMNS);
        column += a.column_step;
        panel += PANEL_COLUMNS;
    }

    UNROLLED_FOR (int i = 0; i < rows; i++)
        UNROLLED_FOR (int v = 0; v < vectors; v++)
            store(row(out, top + i), v * LANES, out.columns, sums[i][v]);
}

/* All rows of one panel: whole tiles, and then lower ones for the rows that are left. */
INLINE void multiply_tiles(Matrix out, Matrix start, Matrix a, const float *panel, int vectors) {
    long top = 0;
    for (; top + TILE_ROWS <= a.rows; top += TILE_ROWS)
        multiply_tile(out, start, a, panel, top, TILE_ROWS, vectors);
    for (; top + 4 <= a.rows; top += 4) multiply_tile(out, start, a, panel, top, 4, vectors);
    for (; top + 2 <= a.rows; top += 2) multiply_tile(out, start, a, panel, top, 2, vectors);
    if (top < a.rows) multiply_tile(out, start, a, panel, top, 1, vectors);
}

static __attribute__((noinline)) void multiply_panel(Matrix out, Matrix start, Matrix a, const float *panel) {
    multiply_tiles(columns_of(out, 0, PANEL_COLUMNS), start, a, panel, 2);
}

/* The last panel, where that is narrower. It goes through a whole one, so that no tile has a ragged edge. */
static void multiply_narrow_panel(Matrix out, Matrix start, Matrix a, const float *panel) {
    float room[BLOCK_ROWS * PANEL_COLUMNS];
    Matrix whole = matrix(room, out.rows, PANEL_COLUMNS);
    float bias[PANEL_COLUMNS];
    if (start.data && start.row_step) {
        pack_into(room, start);
        start = whole;
    } else if (start.data) {
        pack_into(bias, rows_of(start, 0, 1));
        start = repeated(matrix(bias, 1, PANEL_COLUMNS));
    }
    if (out.columns > LANES)
        multiply_panel(whole, start, a, panel);
    else
        multiply_tiles(columns_of(whole, 0, LANES), start, a, panel, 1);
    for (long i = 0; i < out.rows; i++)
        for (long j = 0; j < out.columns; j += LANES)
            store(row(out, i), j, out.columns, load(row(whole, i), j, PANEL_COLUMNS));
}

/* out = start + a b, where `start` is ZEROS, a repeated bias, or `out` itself. Only `a` may be transposed. */
static void multiply(Matrix out, Matrix start, Matrix a, Panels b) {
    for (long top = 0; top < a.rows; top += BLOCK_ROWS) {
        long rows = least(BLOCK_ROWS, a.rows - top);
        for (long k = 0; k == 0 || k < b.depth; k += BLOCK_DEPTH) {
            Matrix terms = columns_of(rows_of(a, top, rows), k, least(BLOCK_DEPTH, b.depth - k));
            Matrix so_far = k ? out : start;
            for (long j = 0; j < b.columns; j += PANEL_COLUMNS) {
                long columns = least(PANEL_COLUMNS, b.columns - j);
                Matrix to = columns_of(rows_of(out, top, rows), j, columns);
                Matrix from = so_far.data ? columns_of(rows_of(so_far, top, rows), j, columns) : ZEROS;
                const float *panel = b.data + j * b.depth + k * PANEL_COLUMNS;
                if (columns == PANEL_COLUMNS)
                    multiply_panel(to, from, terms, panel);
                else
                    multiply_narrow_panel(to, from, terms, panel);
            }
        }
    }
}

/* sums += xᵀ d: what some rows add to the gradient of a kernel, given the gradient `d` of x kernel. */
static void add_kernel_gradient(Matrix sums, Matrix x, Panels d) { multiply(sums, sums, transposed(x), d); }
