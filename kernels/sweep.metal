// Runs the recurrence forward through one segment, for one of three purposes:
//   SUMMARY  from a zero state, to learn what the segment adds to the state
//   FORWARD  from the segment's true first state, to write y
//   REPLAY   the same for the backward pass, to write a checkpoint at each tile, the gate's
//            gradient and, if time is SPLIT, what the segment adds to the state's gradient
#include "segment.inc"
#define READS_OUT (FORWARD || (REPLAY && WITH_GATE))
#define SUMMARISES (SUMMARY || (REPLAY && SPLIT))

#if READS_OUT
SHARED float y_parts[SIMDS][TILE][32];
#endif

float inverse_rate[OWN_STATES], h[OWN_STATES], survives[OWN_STATES], pull[OWN_STATES];
EACH(j, OWN_STATES) {
  inverse_rate[j] = 1.0f / rate[j];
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
#include "load_tile.inc"

  float y_at[TILE], tile_span = 0.0f;
  bool cut_by[TILE];
  EACH(t, TILE) {
    y_at[t] = 0.0f;
    tile_span += step_at[t];
    cut = cut || reset_at[t];
    cut_by[t] = cut;
  }
  span += tile_span;

  EACH(j, OWN_STATES) {
    const unsigned n = first_state + j;
#if REPLAY
    if (OWNS(j)) checkpoints[FIRST_CHECKPOINT(tile) + Offset(j) * channels] = h[j];
#endif
    EACH(t, TILE) {
      const ssm::Hold hold = ssm::discretize(step_at[t], rate[j], inverse_rate[j]);
      h[j] = ssm::advance(hold, rate[j], reset_at[t] ? 0.0f : h[j], tile_B[n][t] * x_at[t]);
#if READS_OUT
      y_at[t] = FMA(tile_C[n][t], h[j], y_at[t]);
#endif
#if REPLAY && SPLIT
      survives[j] = ssm::fade(hold, rate[j], survives[j]);
      pull[j] = cut_by[t] ? pull[j] : FMA(survives[j], tile_C[n][t] * dy_at[t], pull[j]);
#endif
    }
  }

#if READS_OUT
  EACH(t, TILE) y_parts[simd][t][lane] = y_at[t];
#endif
  BARRIER();  // the tile is used up, and the parts of y are written

#if READS_OUT
  EACH(i, OWN_STEPS) {
    const unsigned t = simd * OWN_STEPS + i, now = tile * TILE + t;
    const Offset at = (row_start + now) * channels + channel;
    float total = y_parts[0][t][lane];
    EACH(other, SIMDS - 1) total += y_parts[other + 1][t][lane];
#if WITH_SKIP
    total = FMA(skip_weight, own_x[i], total);
#endif
#if WITH_GATE
    const float opening = ssm::sigmoid(own_gate[i]);
#endif
#if REPLAY
    const float slope = opening * FMA(own_gate[i], ssm::sigmoid(-own_gate[i]), 1.0f);
    if (live && now < steps) ssm::store(dgate, at, own_dy[i] * total * slope);
#else
#if WITH_GATE
    total *= own_gate[i] * opening;
#endif
    if (live && now < steps) ssm::store(y, at, total);
#endif
  }
#endif
}

#if SUMMARISES
EACH(j, OWN_STATES) if (OWNS(j)) added[STATE_AT(segment_channel, j)] = SUMMARY ? h[j] : pull[j];
if (live && simd == 0) spans[segment_channel] = cut ? CUT_SPAN : span;
#endif
#if FORWARD
if (segment + 1 == segments) {
  EACH(j, OWN_STATES) if (OWNS(j)) final_state[STATE_AT(row_channel, j)] = h[j];
}
#endif
