// The limit for the CPU: every byte read once by every thread's share, with nothing else to do.
typedef unsigned long long Line __attribute__((vector_size(64)));

template <int STREAMS> unsigned long long read_lines(const Line* lines, long count) {
    unsigned long long total = 0;
    const long length = count / STREAMS;
#pragma omp parallel reduction(^ : total)
    {
        unsigned long long words[8] = {};
#pragma omp for schedule(static) nowait
        for (long i = 0; i < length; ++i)
            for (int s = 0; s < STREAMS; ++s)
#pragma omp simd
                for (int w = 0; w < 8; ++w) words[w] ^= lines[s * length + i][w];
        for (int w = 0; w < 8; ++w) total ^= words[w];
    }
    return total;
}

extern "C" unsigned long long plain_read(const Line* lines, long bytes, long streams) {
    return streams == 1 ? read_lines<1>(lines, bytes / 64) : read_lines<4>(lines, bytes / 64);
}
