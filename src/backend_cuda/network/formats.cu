/* Choosing each layer's kernel, and the format in which that kernel wants the weights. */
#include "backend_cuda/network/network.cuh"

gpuspk_layer_format gpuspk_cuda_layer_format(const gpuspk_context *ctx, int64_t inputs,
                                             int64_t outputs, bool grouped) {
    const int64_t room = ctx->shared_memory - RESERVED_SHARED_BYTES;
    const int chain_rows = chain_rows_that_fit(ctx, max64(inputs, outputs));
    const bool whole = chain_rows == MOST_CHAIN_ROWS,
               chains = whole || max64(inputs, outputs) <= ALWAYS_CHAINED_WIDTH;
    if (grouped && chains)
        return {"chain-groups",
                CHAIN_GROUPS,
                GPUSPK_GROUP,
                SLICE_GROUPS,
                STEP_RUN,
                STEP_RUN,
                1,
                2,
                1,
                1,
                false,
                0};
    if (grouped)
        return {"panel-groups",
                PANEL_GROUPS,
                GPUSPK_GROUP,
                SLICE_GROUPS,
                STEP_RUN,
                STEP_RUN,
                STEP_RUN,
                4,
                1,
                1,
                false,
                0};
    const int run = SCATTERED_CHAIN_RUN;
    if (chains && outputs <= SCATTERED_CHAIN_OUTPUTS)
        return {"chain-scattered",
                CHAIN_SCATTERED,
                1,
                WARP,
                run,
                run,
                run,
                2,
                MOST_CHAIN_ROWS / chain_rows,
                whole ? 1 : chain_rows / 4,
                whole,
                0};
    static const struct {
        const char *name;
        int rows, banks, bank_stride;
    } tiles[] = {{"tile-16", 16, 2, 4},
                 {"tile-8", 8, 4, 2},
                 {"tile-4", 4, 8, 1},
                 {"tile-3", 3, 32, 1},
                 {"tile-2", 2, 16, 1}};
    for (const auto &tile : tiles)
        if (tile_shared_bytes(inputs, tile.rows) <= room && inputs <= UINT16_MAX)
            return {tile.name,  TILE_SCATTERED + tile.rows, 1,     WARP, STEP_RUN, STEP_RUN, 4, 2,
                    tile.banks, tile.bank_stride,           false, 0};
    return {"panel-scattered", PANEL_SCATTERED, 1, 1, 4, 1, 1, 4, 1, 1, false, 0};
}
