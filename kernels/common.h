// What differs between Metal and CUDA, and the arithmetic that the kernels share.
// The launch plan puts its #defines in front of this file.

#if ON_CUDA
#define HELPER __device__ __forceinline__
#define DEVICE
#define PRIVATE
#define SHARED __shared__ __align__(16)
#define UNROLL _Pragma("unroll")
#define ROLLED _Pragma("unroll 1")
#define BARRIER() __syncthreads()
#define SHUFFLE(v, from) __shfl_sync(0xffffffffu, v, from)
#define SHUFFLE_UP(v, by) __shfl_up_sync(0xffffffffu, v, by)
#define SHUFFLE_XOR(v, mask) __shfl_xor_sync(0xffffffffu, v, mask)
#define FMA fmaf
#define ABS fabsf
#define EXP expf
#define DIVIDE __fdividef
#else
#define HELPER inline
#define DEVICE device
#define PRIVATE thread
#define SHARED threadgroup
#define UNROLL _Pragma("clang loop unroll(full)")
#define ROLLED _Pragma("clang loop unroll(disable)")
#define BARRIER() threadgroup_barrier(mem_flags::mem_threadgroup)
#define SHUFFLE(v, from) simd_shuffle(v, ushort(from))
#define SHUFFLE_UP(v, by) simd_shuffle_up(v, ushort(by))
#define SHUFFLE_XOR(v, mask) simd_shuffle_xor(v, ushort(mask))
#define FMA metal::fma
#define ABS metal::fabs
#define EXP metal::precise::exp
#define DIVIDE(a, b) ((a) / (b))
#endif

#define EACH(i, count) UNROLL for (unsigned i = 0; i < (count); ++i)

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
#else
typedef uint64_t Offset;
HELPER float power_of_two(float v) { return metal::fast::exp2(v); }
#endif

template <typename T>
HELPER void store(DEVICE T* array, Offset at, float value) {
  array[at] = T(value);
}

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
  float decay, gain;
  float gain_slope;  // d gain / d A
};

HELPER Hold discretize(float span, float rate, float inverse_rate) {
  float z = span * rate;
  float second = FMA(FMA(FMA(z, 1.0f / 120.0f, 1.0f / 24.0f), z, 1.0f / 6.0f), z, 0.5f);
  float first = FMA(second, z, 1.0f);  // expm1(z) / z, and `second` is (first - 1) / z
  bool brief = !(ABS(z) >= 0.1875f);   // so that a NaN takes the series, which cannot lose it
  float decay = power_of_two(z * 1.44269504f);
  float gain = brief ? span * first : FMA(decay, inverse_rate, -inverse_rate);
  float slope = brief ? span * span * (first - second) : FMA(span, decay, -gain) * inverse_rate;
  return Hold{brief, decay, gain, slope};
}

// A step of zero has a gain of zero, and returns h itself.
HELPER float advance(PRIVATE const Hold& hold, float rate, float h, float u) {
  return FMA(hold.gain, hold.brief ? FMA(rate, h, u) : u, hold.brief ? h : hold.decay * h);
}

HELPER float fade(PRIVATE const Hold& hold, float rate, float h) {
  return hold.brief ? FMA(hold.gain * rate, h, h) : hold.decay * h;
}

// What h becomes over a stretch of time that has this span and adds this sum.
HELPER float traverse(float span, float sum, float rate, float inverse_rate, float h) {
  const Hold hold = discretize(span, rate, inverse_rate);
  return span < 0.0f ? sum : fade(hold, rate, h) + sum;
}

// Moves every value one place forward, and puts `last` at the end. A rolled loop can then work on
// v[0] alone, where v[j] would push the array out of registers.
template <unsigned COUNT>
HELPER void rotate(PRIVATE float* v, float last) {
  EACH(i, COUNT - 1) v[i] = v[i + 1];
  v[COUNT - 1] = last;
}

HELPER float sum_lanes(float v) {
  EACH(level, 5) v += SHUFFLE_XOR(v, 1u << level);
  return v;
}

// Sums each of 8 values over the 32 lanes in 9 shuffles, not 40: at each level a lane hands half
// of its values to its partner. Lane l returns the sum of v[l / 4].
HELPER float sum_lanes_by_step(PRIVATE float* v, unsigned lane) {
  EACH(level, 3) {
    unsigned kept = 4u >> level;
    bool upper = (lane & (4u * kept)) != 0;
    EACH(i, 4) if (i < kept) {
      float low = v[i], high = v[i + kept];
      v[i] = (upper ? high : low) + SHUFFLE_XOR(upper ? low : high, 4u * kept);
    }
  }
  float pair = v[0] + SHUFFLE_XOR(v[0], 2);
  return pair + SHUFFLE_XOR(pair, 1);
}

}  // namespace ssm
