// Brings TILE steps into threadgroup memory, and from there into every thread's registers.
// Each value is read, and each softplus taken, by one thread. Steps past the end are zero.
#define OWN_STEPS (TILE / SIMDS)
float own_x[OWN_STEPS], own_delta[OWN_STEPS], own_dt[OWN_STEPS], own_softplus[OWN_STEPS];
float own_gate[OWN_STEPS], own_dy[OWN_STEPS];
EACH(i, OWN_STEPS) {
  const unsigned t = simd * OWN_STEPS + i, now = tile * TILE + t;
  const bool inside = live && now < steps;
  const Offset at = (row_start + now) * channels + channel;
  own_x[i] = inside ? float(x[at]) : 0.0f;
  own_delta[i] = inside ? float(delta[at]) : 0.0f;
  own_dt[i] = inside ? dt[row_start + now] : 0.0f;
#if WITH_GATE
  own_gate[i] = inside ? float(gate[at]) : 0.0f;
#endif
#if REPLAY || BACKWARD
  own_dy[i] = inside ? float(dy[at]) : 0.0f;
#endif
#if WITH_RESET
  if (lane == 0) tile_reset[t] = int(now < steps && reset[row_start + now]);
#endif
}
EACH(i, (OWN_STATES * TILE + 31) / 32) {
  const unsigned item = (i * SIMDS + simd) * 32 + lane;
  const unsigned t = item / (SIMDS * OWN_STATES), n = item % (SIMDS * OWN_STATES);
  const unsigned now = tile * TILE + t;
  const bool inside = now < steps && n < STATES;
  if (t < TILE) {
    tile_B[n][t] = inside ? float(B[(row_start + now) * STATES + n]) : 0.0f;
#if !SUMMARY
    tile_C[n][t] = inside ? float(C[(row_start + now) * STATES + n]) : 0.0f;
#endif
  }
}
EACH(i, OWN_STEPS) {  // apart from the loads, so that they are all in flight together
  const unsigned t = simd * OWN_STEPS + i;
  own_softplus[i] = ssm::softplus(own_delta[i]);
  tile_step[t][lane] = own_softplus[i] * own_dt[i];
  tile_x[t][lane] = own_x[i];
#if (REPLAY || BACKWARD) && WITH_GATE
  tile_dy[t][lane] = own_dy[i] * (own_gate[i] * ssm::sigmoid(own_gate[i]));
#elif REPLAY || BACKWARD
  tile_dy[t][lane] = own_dy[i];
#endif
}
BARRIER();  // the tile is loaded

float step_at[TILE], x_at[TILE], dy_at[TILE];
bool reset_at[TILE];
EACH(t, TILE) {
  step_at[t] = tile_step[t][lane];
  x_at[t] = tile_x[t][lane];
#if REPLAY || BACKWARD
  dy_at[t] = tile_dy[t][lane];
#endif
#if WITH_RESET
  reset_at[t] = tile_reset[t] != 0;
#else
  reset_at[t] = false;
#endif
}
