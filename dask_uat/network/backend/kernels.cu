// The random stream of philox.py on a GPU. Build it with --fmad=false: the normals equal the
// CPU's only if no multiply and add are fused. LENGTH is the number of columns that `screen` reads.

typedef unsigned int Word;
typedef long long Index;

#ifndef LENGTH
#define LENGTH 32
#endif

struct Stream {
    Word key0, key1, matrix;
};

__device__ inline void box_muller(Word radial, Word angular, float* out) {
    const int root_half_bits = 0x3F3504F3;
    const int bits = __float_as_int((float)radial + 0.5f) - root_half_bits;
    const float mantissa = __int_as_float((bits & 0x7FFFFF) + root_half_bits);
    const float octaves = (float)(32 - (bits >> 23));
    const float s = (mantissa - 1.0f) / (mantissa + 1.0f);
    float t = s * s;
    float series = (float)(4.0 / 5) + t * ((float)(4.0 / 7) + t * (float)(4.0 / 9));
    series = 4.0f + t * ((float)(4.0 / 3) + t * series);
    float radius = sqrtf(octaves * (float)1.3862943611198906 - s * series);

    const float angle = ((float)((int)angular >> 8) + 0.5f) * (float)(3.141592653589793 / (1 << 25));
    t = angle * angle;
    series = (float)(1.0 / 120) + t * ((float)(-1.0 / 5040) + t * (float)(1.0 / 362880));
    const float sine = angle * (1.0f + t * ((float)(-1.0 / 6) + t * series));
    series = (float)(1.0 / 24) + t * ((float)(-1.0 / 720) + t * (float)(1.0 / 40320));
    const float cosine = 1.0f + t * (-0.5f + t * series);
    if (angular & 2) radius = -radius;
    out[0] = radius * (angular & 1 ? sine : cosine);
    out[1] = radius * (angular & 1 ? cosine : sine);
}

// Columns 4 * group to 4 * group + 3 of a row, by Philox4x32-10.
__device__ inline void four_normals(Stream stream, Index row, Word group, float* out) {
    Word c0 = (Word)row, c1 = (Word)(row >> 32), c2 = group, c3 = stream.matrix;
#pragma unroll
    for (Word round = 0; round < 10; ++round) {
        const unsigned long long first = 0xD2511F53ULL * c0, second = 0xCD9E8D57ULL * c2;
        c0 = (Word)(second >> 32) ^ c1 ^ (stream.key0 + round * 0x9E3779B9U);
        c2 = (Word)(first >> 32) ^ c3 ^ (stream.key1 + round * 0xBB67AE85U);
        c1 = (Word)second;
        c3 = (Word)first;
    }
    box_muller(c0, c1, out);
    box_muller(c2, c3, out + 2);
}

__device__ inline Index thread_number() { return (Index)blockIdx.x * blockDim.x + threadIdx.x; }

// out[4 * n_groups][n_rows], from the column 4 * first_group. Neighbouring threads write
// neighbouring addresses.
extern "C" __global__ void fill_normals(Word key0, Word key1, Word matrix, const Index* rows,
                                        Index n_rows, Index first_group, Index n_groups,
                                        double* out) {
    const Index thread = thread_number();
    if (thread >= n_rows * n_groups) return;
    const Index group = thread / n_rows, place = thread % n_rows;
    float normals[4];
    four_normals(Stream{key0, key1, matrix}, rows[place], (Word)(first_group + group), normals);
    for (int column = 0; column < 4; ++column)
        out[(4 * group + column) * n_rows + place] = normals[column];
}

// Whether each row's product with some row of weights[n_codes][LENGTH] passes the threshold.
// A thread keeps its row's normals in registers, so they never reach the device's memory.
extern "C" __global__ void screen(Word key0, Word key1, Word matrix, Index start, Index n_rows,
                                  const float4* __restrict__ weights, Index n_codes,
                                  double threshold, bool* __restrict__ passes) {
    const Index thread = thread_number();
    if (thread >= n_rows) return;
    float normals[LENGTH];
#pragma unroll
    for (int group = 0; group < LENGTH / 4; ++group)
        four_normals(Stream{key0, key1, matrix}, start + thread, group, normals + 4 * group);
    float highest = -3e38f;
    for (Index code = 0; code < n_codes; ++code) {
        float sum = 0.0f;
#pragma unroll
        for (int group = 0; group < LENGTH / 4; ++group) {
            // The threshold allows for any rounding, so these may be fused.
            const float4 four = weights[code * (LENGTH / 4) + group];
            sum = fmaf(four.x, normals[4 * group], sum);
            sum = fmaf(four.y, normals[4 * group + 1], sum);
            sum = fmaf(four.z, normals[4 * group + 2], sum);
            sum = fmaf(four.w, normals[4 * group + 3], sum);
        }
        highest = fmaxf(highest, sum);
    }
    passes[thread] = highest > threshold;
}
