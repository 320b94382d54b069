// Padding, whose dt is 0, may hold NaN or infinity, and those count as 0. One sum shows whether
// this thread fetched any, so an ordinary tile pays for a single branch.
{
  float sum = 0.0f;
  EACH(i, OWN_STEPS) {
    sum += float(next_x[i]) + float(next_delta[i]);
#if WITH_GATE
    sum += float(next_gate[i]);
#endif
  }
  EACH(i, OWN_ITEMS) {
    sum += float(next_B[i]);
#if WITH_C
    sum += float(next_C[i]);
#endif
  }
#define UNPAD(array, i, dt_at) \
  if (!ssm::is_finite(float(next_##array[i])) && (dt_at) == 0.0f) \
  next_##array[i] = decltype(ssm::plain(array[0]))(0.0f)
  if (!ssm::is_finite(sum)) {
    EACH(i, OWN_STEPS) {
      UNPAD(x, i, next_dt[i]);
      UNPAD(delta, i, next_dt[i]);
#if WITH_GATE
      UNPAD(gate, i, next_dt[i]);
#endif
    }
    EACH(i, OWN_ITEMS) {
      const unsigned now = tile * TILE + ((i * SIMDS + simd) * 32 + lane) / STATES;
      UNPAD(B, i, dt[row_start + now]);
#if WITH_C
      UNPAD(C, i, dt[row_start + now]);
#endif
    }
  }
}
