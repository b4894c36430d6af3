// Stands in for the checks and the BLAS calls of TH. Its tensors are gone for good.
#pragma once
#include <ATen/ATen.h>
#include <cstdio>
#include <string>

namespace cudaenv_th {
inline std::string formatted(const char *text) { return text; }
template <typename... Values>
std::string formatted(const char *format, Values... values) {
    char text[2048];
    std::snprintf(text, sizeof text, format, values...);
    return text;
}

// A column-major matrix as BLAS sees it, after its transposition.
inline at::Tensor matrix(const float *data, char transposition, int64_t rows, int64_t columns, int64_t leading) {
    bool plain = transposition == 'n' || transposition == 'N';
    return at::from_blob(const_cast<float *>(data), {rows, columns}, {plain ? 1 : leading, plain ? leading : 1}, at::kFloat);
}
}

#define THError(...) TORCH_CHECK(false, ::cudaenv_th::formatted(__VA_ARGS__))
#define THArgCheck(condition, number, ...) \
    TORCH_CHECK(condition, "invalid argument ", number, ": ", ::cudaenv_th::formatted(__VA_ARGS__))
#define THAssert(condition) TORCH_CHECK(condition)

inline void THFloatBlas_gemm(char ta, char tb, int64_t m, int64_t n, int64_t k, float alpha, const float *a, int64_t lda,
                             const float *b, int64_t ldb, float beta, float *c, int64_t ldc) {
    using cudaenv_th::matrix;
    matrix(c, 'n', m, n, ldc).addmm_(matrix(a, ta, m, k, lda), matrix(b, tb, k, n, ldb), beta, alpha);
}

inline void THFloatBlas_gemv(char ta, int64_t m, int64_t n, float alpha, const float *a, int64_t lda, const float *x,
                             int64_t incx, float beta, float *y, int64_t incy) {
    using cudaenv_th::matrix;
    if (ta != 'n' && ta != 'N') std::swap(m, n);
    matrix(y, 't', m, 1, incy).addmm_(matrix(a, ta, m, n, lda), matrix(x, 't', n, 1, incx), beta, alpha);
}
