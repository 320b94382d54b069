// Runs the recurrence forward through one segment, for one of three purposes:
//   SUMMARY  from a zero state, to learn what the segment adds to the state
//   FORWARD  from the segment's true first state, to write y
//   REPLAY   the same for the backward pass, to write a checkpoint at each tile and, WITH_DY,
//            what the segment adds to the state's gradient
#include "segment.inc"
#if FORWARD
SHARED float y_parts[SIMDS][TILE][32];
#endif

unsigned ahead = first_tile;
#include "fetch_tile.inc"

float inverse_rate[OWN_STATES], h[OWN_STATES], survives[OWN_STATES], pull[OWN_STATES];
EACH(j, OWN_STATES) {
  inverse_rate[j] = DIVIDE(1.0f, rate[j]);
#if SUMMARY
  h[j] = 0.0f;
#else
  h[j] = OWNS(j) ? starts[STATE_AT(segment_channel, j)] : 0.0f;
#endif
  survives[j] = 1.0f;  // the share of the first state that is left
  pull[j] = 0.0f;      // the gradient of the first state through this segment's y
}
float span = 0.0f;
bool cut = false;

for (unsigned tile = first_tile; tile < end_tile; ++tile) {
  ahead = tile + 1;
#include "load_tile.inc"

#if REPLAY
  DEVICE float* checkpoint = checkpoints + FIRST_CHECKPOINT(tile);
  EACH(j, OWN_STATES) if (OWNS(j)) checkpoint[j * channels] = h[j];
#endif
  float tile_span = 0.0f;
  EACH(t, TILE) {
    const float step = tile_step[t][lane], input = tile_x[t][lane];
    const bool restarts = RESET_AT(t);
    float output = SKIPPED(input);
    tile_span += step;
    cut = cut || restarts;
    EACH(j, OWN_STATES) {
      const unsigned item = ITEM_AT(t, first_state + j);
      const ssm::Hold hold = ssm::discretize(step, rate[j]);
      const float before = restarts ? 0.0f : h[j];
      const float u = tile_B[item] * input;
      h[j] = EULER ? FMA(step, u, ssm::fade(hold, rate[j], before))
                   : ssm::advance(hold, rate[j], inverse_rate[j], before, u);
#if FORWARD
      output = FMA(tile_C[item], h[j], output);
#elif WITH_DY
      survives[j] = ssm::fade(hold, rate[j], survives[j]);
      pull[j] = cut ? pull[j] : FMA(survives[j], tile_C[item] * tile_dy[t][lane], pull[j]);
#endif
    }
#if FORWARD
    y_parts[simd][t][lane] = output;
#endif
  }
  span += tile_span;
  BARRIER();  // the tile is used up, and the parts of y are written

#if FORWARD
  const int own_left = live ? STEPS_FROM(tile) - int(first_step) : 0;
  float totals[OWN_STEPS];
  EACH(i, OWN_STEPS) {
    float total = y_parts[0][first_step + i][lane];
    EACH(other, SIMDS - 1) total += y_parts[other + 1][first_step + i][lane];
    totals[i] = total * own_opening[i];
  }
  const auto first_y = y + FIRST_VALUE(tile);
  EACH(i, OWN_STEPS) if (int(i) < own_left) ssm::store(first_y + i * channels, totals[i]);
#endif
}

#if SUMMARY || WITH_DY
EACH(j, OWN_STATES) if (OWNS(j)) added[STATE_AT(segment_channel, j)] = SUMMARY ? h[j] : pull[j];
if (live && simd == 0) spans[segment_channel] = cut ? CUT_SPAN : span;
#endif
#if FORWARD
if (segment + 1 == segments) {
  EACH(j, OWN_STATES) if (OWNS(j)) final_state[STATE_AT(row_channel, j)] = h[j];
}
#endif
