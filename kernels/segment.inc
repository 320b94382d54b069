// A threadgroup takes one segment of one row, for a strip of 32 channels: one channel a lane.
// Each of its SIMD groups keeps OWN_STATES of the states in registers.
#include "thread.inc"
const unsigned strips = (channels + 31) / 32, strip = group % strips;
const unsigned segment = group / strips % segments, row = group / strips / segments;
const unsigned channel = strip * 32 + lane, first_state = simd * OWN_STATES;
const bool live = channel < channels;  // spare lanes and states compute zeros, and store nothing

const unsigned tiles = (steps + TILE - 1) / TILE;
const unsigned first_tile = segment * (segment_steps / TILE);
const unsigned end_tile = segment + 1 < segments ? first_tile + segment_steps / TILE : tiles;

const Offset row_start = Offset(row) * steps;
const Offset table_channel = Offset(row / rows_per_table) * channels + channel;
const Offset segment_channel = (Offset(row) * segments + segment) * channels + channel;
const Offset row_channel = Offset(row) * channels + channel;

#define OWNS(j) (live && first_state + (j) < STATES)
#define STATE_AT(channel_at, j) ((channel_at) * STATES + first_state + (j))
#define FIRST_CHECKPOINT(tile) \
  (((Offset(row) * tiles + (tile)) * STATES + first_state) * channels + channel)

float rate[OWN_STATES];
EACH(j, OWN_STATES) rate[j] = OWNS(j) ? A[STATE_AT(table_channel, j)] : -1.0f;
#if WITH_SKIP
const float skip_weight = live ? skip[table_channel] : 0.0f;
#endif

SHARED float tile_step[TILE][32];
SHARED float tile_x[TILE][32];
SHARED float tile_B[SIMDS * OWN_STATES][TILE];
#if !SUMMARY
SHARED float tile_C[SIMDS * OWN_STATES][TILE];
#endif
#if REPLAY || BACKWARD
SHARED float tile_dy[TILE][32];
#endif
#if WITH_RESET
SHARED int tile_reset[TILE];
#endif
