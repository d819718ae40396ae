// C++ allocates through malloc(), and so from the board's heaps. As on ESP-IDF, whose exceptions
// are off by default, running out is an abort.
#include <cstdio>
#include <cstdlib>
#include <new>

void *operator new(std::size_t bytes, const std::nothrow_t &) noexcept {
    return std::malloc(bytes ? bytes : 1);
}

void *operator new(std::size_t bytes) {
    void *block = operator new(bytes, std::nothrow);
    if (block) return block;
    std::printf("\nMem alloc fail. size 0x%08zx\n", bytes); // ESP-IDF's words
    std::abort();
}

void *operator new[](std::size_t bytes, const std::nothrow_t &) noexcept {
    return operator new(bytes, std::nothrow);
}

void operator delete(void *block) noexcept { std::free(block); }
