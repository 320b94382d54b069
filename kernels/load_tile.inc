// Moves the tile that was fetched into threadgroup memory, taking each softplus once, and starts
// to fetch the tile `ahead`, which arrives while this one computes.
#include "unpad_tile.inc"
float own_opening[OWN_STEPS], own_gate_slope[OWN_STEPS];
float own_softplus[OWN_STEPS], own_step_slope[OWN_STEPS];
EACH(i, OWN_STEPS) {
  const unsigned t = first_step + i;
  own_softplus[i] = ssm::softplus(float(next_delta[i]));
  own_step_slope[i] = ssm::sigmoid(float(next_delta[i])) * next_dt[i];
  tile_step[t][lane] = own_softplus[i] * next_dt[i];
  tile_x[t][lane] = float(next_x[i]);
#if WITH_GATE
  const float raw_gate = float(next_gate[i]), opened = ssm::sigmoid(raw_gate);
  own_opening[i] = raw_gate * opened;
#else
  own_opening[i] = 1.0f;
#endif
#if WITH_DY
  tile_dy[t][lane] = float(next_dy[i]) * own_opening[i];
#endif
#if WITH_DY && WITH_GATE
  own_gate_slope[i] = float(next_dy[i]) * opened * FMA(raw_gate, ssm::sigmoid(-raw_gate), 1.0f);
#endif
}
EACH(i, OWN_ITEMS) {
  // Items past the tile's own are zero, and fill the spare states.
  const unsigned item = (i * SIMDS + simd) * 32 + lane;
  const bool spare = ALL_STATES > STATES && item >= TILE * STATES;
  const unsigned t = spare ? item % TILE : item / STATES, n = spare ? item / TILE : item % STATES;
  if (OWN_STATES * TILE % 32 == 0 || item < TILE * ALL_STATES) {
    tile_B[ITEM_AT(t, n)] = float(next_B[i]);
#if WITH_C
    tile_C[ITEM_AT(t, n)] = float(next_C[i]);
#endif
  }
}
#if WITH_RESET
if (simd == 0 && lane < TILE) tile_reset[lane] = int(next_reset[0] != 0);
#endif
#include "fetch_tile.inc"
BARRIER();  // the tile is loaded
