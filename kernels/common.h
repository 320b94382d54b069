// What differs between Metal and CUDA, and the arithmetic that the kernels share.
// The launch plan puts its #defines in front of this file.

#if ON_CUDA
#define HELPER __device__ __forceinline__
#define DEVICE
#define PRIVATE
#define SHARED __shared__ __align__(16)
#define UNROLL _Pragma("unroll")
#if OWN_STATES > 8  // in pairs, which halves the cost of `rotate`
#define ROLLED _Pragma("unroll 2")
#else
#define ROLLED _Pragma("unroll 1")
#endif
#define BARRIER() __syncthreads()
#define SIMD_WAIT() __syncwarp()
#define SHUFFLE(v, from) __shfl_sync(0xffffffffu, v, from)
#define SHUFFLE_UP(v, by) __shfl_up_sync(0xffffffffu, v, by)
#define SHUFFLE_XOR(v, mask) __shfl_xor_sync(0xffffffffu, v, mask)
#define FMA fmaf
#define ABS fabsf
#define EXP(v) ssm::power_of_two((v) * LOG2_E)
#define DIVIDE(a, b) ((a) * ssm::reciprocal(b))
#else
#define HELPER inline
#define DEVICE device
#define PRIVATE thread
#define SHARED threadgroup
#define UNROLL _Pragma("clang loop unroll(full)")
#define ROLLED _Pragma("clang loop unroll(disable)")
#define BARRIER() threadgroup_barrier(mem_flags::mem_threadgroup)
#define SIMD_WAIT() simdgroup_barrier(mem_flags::mem_threadgroup)
#define SHUFFLE(v, from) simd_shuffle(v, ushort(from))
#define SHUFFLE_UP(v, by) simd_shuffle_up(v, ushort(by))
#define SHUFFLE_XOR(v, mask) simd_shuffle_xor(v, ushort(mask))
#define FMA metal::fma
#define ABS metal::fabs
#define EXP metal::precise::exp
#define DIVIDE(a, b) ((a) / (b))
#endif

#define EACH(i, count) UNROLL for (unsigned i = 0; i < (count); ++i)

#define LOG2_E 1.44269504f

// What one strip of channels adds to one tile's gradients: a line of TILE steps for dB and one for
// dC, state by state, and then one for ddt.
#define STEP_PARTS ((2 * STATES + 1) * TILE)

// A span is the sum of a segment's steps, or this if the segment holds a reset.
#define CUT_SPAN (-1.0f)

namespace ssm {

#if ON_CUDA
typedef unsigned long long Offset;
HELPER float power_of_two(float v) {
  float result;
  asm("ex2.approx.ftz.f32 %0, %1;" : "=f"(result) : "f"(v));
  return result;
}
HELPER float reciprocal(float v) {
  float result;
  asm("rcp.approx.ftz.f32 %0, %1;" : "=f"(result) : "f"(v));
  return result;
}
#else
typedef uint64_t Offset;
HELPER float power_of_two(float v) { return metal::fast::exp2(v); }
#endif

// For decltype: the type without const or an address space.
template <typename T>
HELPER T plain(T value) {
  return value;
}

template <typename T>
HELPER void store(DEVICE T* place, float value) {
  *place = T(value);
}

HELPER bool is_finite(float v) { return ABS(v) <= 3.40282347e38f; }

HELPER float sigmoid(float v) {
  float tail = EXP(-ABS(v));
  return DIVIDE(v > 0.0f ? 1.0f : tail, 1.0f + tail);
}

// log1p(tail) is 2 atanh(s) with s <= 1/3. A GPU's log has too few digits near 1.
HELPER float softplus(float v) {
  float tail = EXP(-ABS(v));
  float s = DIVIDE(tail, 2.0f + tail), square = s * s, series = 2.0f / 13.0f;
  series = FMA(series, square, 2.0f / 11.0f);
  series = FMA(series, square, 2.0f / 9.0f);
  series = FMA(series, square, 2.0f / 7.0f);
  series = FMA(series, square, 2.0f / 5.0f);
  series = FMA(series, square, 2.0f / 3.0f);
  series = FMA(series, square, 2.0f);
  return FMA(series, s, v > 0.0f ? v : 0.0f);
}

// The exact solution of h' = A h + u over one step with u held: h <- decay * h + gain * u.
struct Hold {
  bool brief;  // the decay is near 1, where its rounding would add up from step to step
  float decay;
  float gain, bend;  // if brief: gain = span + bend * log2(decay)
};

// The series is a Chebyshev fit, within 3e-7.
HELPER Hold discretize(float span, float rate) {
#if BACKWARD  // which takes one state at a time
  float z = span * (LOG2_E * rate);
  float bend = span * FMA(FMA(0.0131235689f, z, 0.0800000725f), z, 0.346572461f);
#else  // a step's states share these products with the span
  float z = (span * LOG2_E) * rate;
  float bend = FMA(FMA(span * 0.0131235689f, z, span * 0.0800000725f), z, span * 0.346572461f);
#endif
  bool brief = !(z <= -0.27f);  // so that a NaN takes the series, which cannot lose it
  return Hold{brief, power_of_two(z), FMA(bend, z, span), bend};
}

// A step of zero has a gain of zero, and returns h itself.
HELPER float advance(PRIVATE const Hold& hold, float rate, float inverse_rate, float h, float u) {
  float drift = FMA(rate, h, u);
  return hold.brief ? FMA(hold.gain, drift, h) : FMA(hold.decay, drift, -u) * inverse_rate;
}

HELPER float fade(PRIVATE const Hold& hold, float rate, float h) {
  return hold.brief ? FMA(hold.gain * rate, h, h) : hold.decay * h;
}

// What h becomes over a stretch of time that has this span and adds this sum.
HELPER float traverse(float span, float sum, float rate, float h) {
  const Hold hold = discretize(span, rate);
  return span < 0.0f ? sum : fade(hold, rate, h) + sum;
}

// Moves every value one place forward, and puts `last` at the end. A rolled loop can then work on
// v[0] alone, where v[j] would push the array out of registers.
template <unsigned COUNT>
HELPER void rotate(PRIVATE float* v, float last) {
  EACH(i, COUNT - 1) v[i] = v[i + 1];
  v[COUNT - 1] = last;
}

// Sums each of COUNT values (1, 2, 4 or 8) over the 32 lanes. While it has several, a lane hands
// half of them to its partner, so 8 take 9 shuffles, not 40. Lane l gets sum l / (32 / COUNT).
template <unsigned COUNT>
HELPER float sum_lanes(PRIVATE float* v, unsigned lane) {
  EACH(level, 5) {
    const unsigned kept = COUNT / 2 >> level, partner = 16u >> level;
    const bool upper = (lane & partner) != 0;
    EACH(i, 4) if (i < kept) {
      float low = v[i], high = v[i + kept];
      v[i] = (upper ? high : low) + SHUFFLE_XOR(upper ? low : high, partner);
    }
    if (kept == 0) v[0] += SHUFFLE_XOR(v[0], partner);
  }
  return v[0];
}

}  // namespace ssm
