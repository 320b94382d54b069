// Walks one segment from its last tile to its first. For each state it recomputes the tile from
// its checkpoint, keeping each step's derivatives in registers, then runs the gradient back.
// Sums across threadgroups are left as parts, each written once, so every run gives the same bits.
#include "segment.inc"

SHARED float dx_parts[SIMDS][TILE][32];
SHARED float dstep_parts[SIMDS][TILE][32];

float dh[OWN_STATES], drate[OWN_STATES], dskip = 0.0f;
EACH(j, OWN_STATES) {
  dh[j] = OWNS(j) ? dends[STATE_AT(segment_channel, j)] : 0.0f;
  drate[j] = 0.0f;
}
const Offset row_strip = Offset(row) * strips + strip;

for (unsigned tiles_left = end_tile; tiles_left > first_tile; --tiles_left) {
  const unsigned tile = tiles_left - 1;
  Offset checkpoint_at = FIRST_CHECKPOINT(tile);
  float next_h = OWNS(0) ? checkpoints[checkpoint_at] : 0.0f;
#include "load_tile.inc"

  float dx_at[TILE], dstep_at[TILE];
  EACH(t, TILE) dx_at[t] = dstep_at[t] = 0.0f;

  // Unrolled, this loop needs far more registers. The state at work is always the first.
  ROLLED for (unsigned j = 0; j < OWN_STATES; ++j) {
    const unsigned n = first_state + j, summed_step = tile * TILE + lane / 4;
    const bool writes = lane % 4 == 0 && summed_step < steps && n < STATES;
    const Offset part_at = (row_strip * STATES + n) * steps + summed_step;

    const float inverse_rate = DIVIDE(1.0f, rate[0]);
    float h = next_h;
    checkpoint_at += channels;  // the next state's, fetched while this one computes
    next_h = j + 1 < OWN_STATES && OWNS(j + 1) ? checkpoints[checkpoint_at] : 0.0f;

    bool brief[TILE];
    float decay[TILE], gain[TILE], by_step[TILE], by_rate[TILE], terms[TILE];
    EACH(t, TILE) {
      const ssm::Hold hold = ssm::discretize(step_at[t], rate[0], inverse_rate);
      const float u = tile_B[n][t] * x_at[t], before = reset_at[t] ? 0.0f : h;
      h = ssm::advance(hold, rate[0], before, u);
      brief[t] = hold.brief;
      decay[t] = hold.decay;
      gain[t] = hold.gain;
      by_step[t] = hold.decay * FMA(rate[0], before, u);
      by_rate[t] = FMA(hold.decay * before, step_at[t], hold.gain_slope * u);
      terms[t] = dy_at[t] * h;
    }
    const float dC = ssm::sum_lanes_by_step(terms, lane);
    if (writes) dC_parts[part_at] = dC;

    float tile_drate = 0.0f;
    EACH(back, TILE) {
      const unsigned t = TILE - 1 - back;
      const float g = FMA(tile_C[n][t], dy_at[t], dh[0]), du = g * gain[t];
      dstep_at[t] = FMA(g, by_step[t], dstep_at[t]);
      tile_drate = FMA(g, by_rate[t], tile_drate);
      dx_at[t] = FMA(du, tile_B[n][t], dx_at[t]);
      terms[t] = du * x_at[t];
      dh[0] = reset_at[t] ? 0.0f : brief[t] ? FMA(du, rate[0], g) : decay[t] * g;
    }
    const float dB = ssm::sum_lanes_by_step(terms, lane);
    if (writes) dB_parts[part_at] = dB;

    ssm::rotate<OWN_STATES>(rate, rate[0]);
    ssm::rotate<OWN_STATES>(dh, dh[0]);
    ssm::rotate<OWN_STATES>(drate, drate[0] + tile_drate);
  }

#if WITH_SKIP
  if (simd == 0) {
    float tile_dskip = 0.0f;
    EACH(t, TILE) {
      dx_at[t] = FMA(skip_weight, dy_at[t], dx_at[t]);
      tile_dskip = FMA(x_at[t], dy_at[t], tile_dskip);
    }
    dskip += tile_dskip;
  }
#endif
  EACH(t, TILE) {
    dx_parts[simd][t][lane] = dx_at[t];
    dstep_parts[simd][t][lane] = dstep_at[t];
  }
  BARRIER();  // the tile is used up, and the parts of dx and dstep are written

  EACH(i, OWN_STEPS) {
    const unsigned t = simd * OWN_STEPS + i, now = tile * TILE + t;
    const Offset at = (row_start + now) * channels + channel;
    float total_dx = dx_parts[0][t][lane], dstep = dstep_parts[0][t][lane];
    EACH(other, SIMDS - 1) {
      total_dx += dx_parts[other + 1][t][lane];
      dstep += dstep_parts[other + 1][t][lane];
    }
    const float ddt = ssm::sum_lanes(live ? dstep * own_softplus[i] : 0.0f);
    if (live && now < steps) {
      ssm::store(dx, at, total_dx);
      ssm::store(ddelta, at, dstep * own_dt[i] * ssm::sigmoid(own_delta[i]));
      if (lane == 0) ddt_parts[row_strip * steps + now] = ddt;
    }
  }
}

EACH(j, OWN_STATES) if (OWNS(j)) {
  dA_parts[STATE_AT(segment_channel, j)] = drate[j];
  if (segment == 0) dstate[STATE_AT(row_channel, j)] = dh[j];
}
#if WITH_SKIP
if (live && simd == 0) dskip_parts[segment_channel] = dskip;
#endif
