// Just enough of CUDA to build kernels.cu as C++, and to run a grid one thread after another.
#include <cmath>
#include <cstring>
#include <utility>

#define __global__
#define __device__

struct float4 { float x, y, z, w; };
static thread_local struct { unsigned x; } blockIdx, blockDim, threadIdx;

inline int __float_as_int(float value) { int bits; std::memcpy(&bits, &value, 4); return bits; }
inline float __int_as_float(int bits) { float value; std::memcpy(&value, &bits, 4); return value; }

template <class... Argument, std::size_t... number>
bool run(void (*kernel)(Argument...), unsigned blocks, unsigned threads, void** arguments,
         const int* sizes, std::index_sequence<number...>) {
    if (((sizes[number] != sizeof(Argument)) || ...)) return false;
    blockDim.x = threads;
    for (blockIdx.x = 0; blockIdx.x < blocks; ++blockIdx.x)
        for (threadIdx.x = 0; threadIdx.x < threads; ++threadIdx.x)
            kernel(*static_cast<Argument*>(arguments[number])...);
    return true;
}

// False if the arguments are not as many, or not as wide, as the kernel's.
template <class... Argument>
bool run(void (*kernel)(Argument...), unsigned blocks, unsigned threads, void** arguments,
         const int* sizes, int count) {
    return count == sizeof...(Argument) &&
           run(kernel, blocks, threads, arguments, sizes, std::index_sequence_for<Argument...>());
}

#define LAUNCHER(kernel)                                                                   \
    extern "C" int launch(unsigned blocks, unsigned threads, void** arguments, int* sizes, \
                          int count) {                                                     \
        return run(kernel, blocks, threads, arguments, sizes, count);                      \
    }
