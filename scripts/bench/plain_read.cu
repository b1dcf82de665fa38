// The limit for the GPU: every byte read once, with nothing else to do.
extern "C" __global__ void plain_read(const uint4* data, long long count, unsigned* sink) {
    const long long first = blockIdx.x * 4ll * blockDim.x + threadIdx.x;
    if (first + 3 * blockDim.x >= count) return;
    unsigned total = 0;
    for (int i = 0; i < 4; ++i) {
        const uint4 value = data[first + i * blockDim.x];
        total ^= value.x ^ value.y ^ value.z ^ value.w;
    }
    if (total == 0x9e3779b9) *sink = total;
}
