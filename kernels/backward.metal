// Walks one segment from its last tile to its first. For each state it recomputes the tile from
// its checkpoint, keeping each step's derivatives in registers, then runs the gradient back.
// Sums across threadgroups are left as parts, each written once, so every run gives the same bits.
#include "segment.inc"

// Each SIMD group's own. While the states are at work it holds the TERMS of dB and dC, so that a
// lane can sum along a row. Afterwards it holds the group's PART of dx, dstep and y.
SHARED float exchange[SIMDS][3 * TILE * 32];
#define TERMS(side, t, at) exchange[simd][((side) * TILE + (t)) * PADDED + (at)]
#define PART(of, which, t) exchange[of][((which) * TILE + (t)) * 32 + lane]
const unsigned summed_step = lane % TILE, summed_side = lane / TILE % 2;
const unsigned first_summed = lane / 16 * 16;

unsigned ahead = end_tile - 1;
#include "fetch_tile.inc"
float next_h = OWNS(0) ? checkpoints[FIRST_CHECKPOINT(ahead)] : 0.0f;

float dh[OWN_STATES], drate[OWN_STATES], dskip = 0.0f;
EACH(j, OWN_STATES) {
  dh[j] = OWNS(j) ? dends[STATE_AT(segment_channel, j)] : 0.0f;
  drate[j] = 0.0f;
}

for (unsigned tiles_left = end_tile; tiles_left > first_tile; --tiles_left) {
  const unsigned tile = tiles_left - 1;
  ahead = tile - 1;
#include "load_tile.inc"

  float step_at[TILE], x_at[TILE], dy_at[TILE], dx_at[TILE], dstep_at[TILE], y_at[TILE];
  float tile_dskip = 0.0f;
  bool reset_at[TILE];
  EACH(t, TILE) {
    step_at[t] = tile_step[t][lane];
    x_at[t] = tile_x[t][lane];
    dy_at[t] = tile_dy[t][lane];
    reset_at[t] = RESET_AT(t);
    dx_at[t] = SKIPPED(dy_at[t]);
    y_at[t] = SKIPPED(x_at[t]);
    dstep_at[t] = 0.0f;
    tile_dskip = FMA(x_at[t], dy_at[t], tile_dskip);
  }
  dskip += tile_dskip;
  const auto weights = (summed_side ? tile_dy[summed_step] : tile_x[summed_step]) + first_summed;
  DEVICE float* parts = step_parts + ((Offset(row) * strips + strip) * tiles + tile) * STEP_PARTS;
  auto checkpoint = checkpoints + FIRST_CHECKPOINT(tile);
  const auto next_tile = checkpoints + FIRST_CHECKPOINT(tile > first_tile ? tile - 1 : tile);
  DEVICE float* part = parts + (first_state * 16 + lane);

  // Unrolled, this loop needs far more registers. The state at work is always the first.
  ROLLED for (unsigned j = 0; j < OWN_STATES; ++j) {
    const unsigned n = first_state + j;
    const float inverse_rate = DIVIDE(1.0f, rate[0]);
    float h = next_h;
    const bool last = j + 1 == OWN_STATES;  // the next state's is fetched while this one computes
    checkpoint = last ? next_tile : checkpoint + channels;
    next_h = OWNS(last ? 0 : j + 1) ? *checkpoint : 0.0f;

    float B_at[TILE], C_at[TILE];
    EACH(t, TILE) B_at[t] = tile_B[ITEM_AT(t, n)];
    EACH(t, TILE) C_at[t] = tile_C[ITEM_AT(t, n)];

    float decay[TILE], gain[TILE], drift[TILE], by_rate[TILE];
    EACH(t, TILE) {
      const float step = step_at[t];
      const ssm::Hold hold = ssm::discretize(step, rate[0]);
      const float u = B_at[t] * x_at[t], before = reset_at[t] ? 0.0f : h;
      decay[t] = hold.decay;
      gain[t] = hold.brief ? hold.gain : FMA(hold.decay, inverse_rate, -inverse_rate);
      const float gain_slope = hold.brief ? FMA(hold.bend, -LOG2_E, gain[t]) * step
                                          : FMA(step, hold.decay, -gain[t]) * inverse_rate;
      const float kept = hold.decay * before;  // one tile is too short for its rounding to add up
      h = FMA(EULER ? step : gain[t], u, kept);
      drift[t] = FMA(rate[0], EULER ? kept : before, u);
      by_rate[t] = EULER ? kept * step : FMA(kept, step, gain_slope * u);
      y_at[t] = FMA(C_at[t], h, y_at[t]);
      TERMS(1, t, lane) = h;
    }

    float tile_drate = 0.0f;
    EACH(back, TILE) {
      const unsigned t = TILE - 1 - back;
      const float g = FMA(C_at[t], dy_at[t], dh[0]), held = g * gain[t];
      const float du = EULER ? g * step_at[t] : held;
      // The same choice as `brief`, made again so that no flag has to be kept.
      const float passed = decay[t] > 0.83f ? FMA(held, rate[0], g) : decay[t] * g;
      dstep_at[t] = FMA(EULER ? g : passed, drift[t], dstep_at[t]);
      tile_drate = FMA(g, by_rate[t], tile_drate);
      dx_at[t] = FMA(du, B_at[t], dx_at[t]);
      TERMS(0, t, lane) = du;
      dh[0] = reset_at[t] ? 0.0f : passed;
    }

    // dB is du times x, and dC is h times dy, summed over channels. Two lanes share each sum.
    SIMD_WAIT();  // the terms are written
    float sums[2] = {0.0f, 0.0f};
    EACH(i, 16) {
      sums[i % 2] = FMA(TERMS(summed_side, summed_step, first_summed + i), weights[i], sums[i % 2]);
    }
    const float half_sum = sums[0] + sums[1], sum = half_sum + SHUFFLE_XOR(half_sum, 16);
    if (lane < 16 && (ALL_STATES == STATES || n < STATES)) *part = sum;
    part += 16;
    SIMD_WAIT();  // the terms are used up

    ssm::rotate<OWN_STATES>(rate, rate[0]);
    ssm::rotate<OWN_STATES>(dh, dh[0]);
    ssm::rotate<OWN_STATES>(drate, drate[0] + tile_drate);
  }

  EACH(t, TILE) {
    PART(simd, 0, t) = dx_at[t];
    PART(simd, 1, t) = dstep_at[t];
    if (WITH_GATE) PART(simd, 2, t) = y_at[t];
  }
  BARRIER();  // the tile is used up, and the parts are written

  const int own_left = live ? STEPS_FROM(tile) - int(first_step) : 0;
  const Offset first = FIRST_VALUE(tile);
  float ddt_terms[OWN_STEPS];
  EACH(i, OWN_STEPS) {
    float total[3];
    EACH(which, 2 + WITH_GATE) {
      total[which] = PART(0, which, first_step + i);
      EACH(other, SIMDS - 1) total[which] += PART(other + 1, which, first_step + i);
    }
    ddt_terms[i] = live ? total[1] * own_softplus[i] : 0.0f;
    if (int(i) < own_left) {
      ssm::store(dx + first + i * channels, total[0]);
      ssm::store(ddelta + first + i * channels, total[1] * own_step_slope[i]);
#if WITH_GATE
      ssm::store(dgate + first + i * channels, total[2] * own_gate_slope[i]);
#endif
    }
  }
  const float ddt = ssm::sum_lanes<OWN_STEPS>(ddt_terms, lane);
  const unsigned sharing = 32 / OWN_STEPS;
  if (lane % sharing == 0) parts[2 * STATES * TILE + first_step + lane / sharing] = ddt;
}

DEVICE float* table_part =
    table_parts + (Offset(row) * segments + segment) * (STATES + WITH_SKIP) * channels + channel;
EACH(j, OWN_STATES) if (OWNS(j)) {
  table_part[Offset(first_state + j) * channels] = drate[j];
  if (segment == 0) dstate[STATE_AT(row_channel, j)] = dh[j];
}
if (WITH_SKIP && live && simd == 0) table_part[Offset(STATES) * channels] = dskip;
