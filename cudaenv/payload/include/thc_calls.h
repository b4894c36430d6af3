// The calls that torch took out of THC.h, from 1.5 on, before it dropped that header.
#pragma once
#include <ATen/cuda/CUDAContext.h>
#include <ATen/cuda/Exceptions.h>
#include <THC/THC.h>  // first, since torch's own may still declare some of them

// A macro, since extensions declare `extern THCState *state`, which torch no longer defines.
#define THCState_getCurrentStream(state) at::cuda::getCurrentCUDAStream().stream()
#define THCudaBlas_Sgemm(state, ...) ::cudaenv_th::sgemm(__VA_ARGS__)
#define THCudaBlas_SgemmBatched(state, ...) ::cudaenv_th::sgemm_batched(__VA_ARGS__)
#define THCudaBlas_Sgemv(state, ...) ::cudaenv_th::sgemv(__VA_ARGS__)

namespace cudaenv_th {
inline cublasOperation_t operation(char letter) { return letter == 'n' || letter == 'N' ? CUBLAS_OP_N : CUBLAS_OP_T; }

// A matrix of one column has no use for its leading dimension. THC put a valid one there, and cuBLAS insists on it.
inline int leading(char transposition, int rows, int columns, int given) {
    if (operation(transposition) != CUBLAS_OP_N) std::swap(rows, columns);
    return columns <= 1 ? std::max(rows, 1) : given;
}

inline void sgemm(char ta, char tb, int m, int n, int k, float alpha, const float *a, int lda, const float *b, int ldb,
                  float beta, float *c, int ldc) {
    TORCH_CUDABLAS_CHECK(cublasSgemm(at::cuda::getCurrentCUDABlasHandle(), operation(ta), operation(tb), m, n, k, &alpha,
                                     a, leading(ta, m, k, lda), b, leading(tb, k, n, ldb), &beta, c,
                                     leading('n', m, n, ldc)));
}

inline void sgemm_batched(char ta, char tb, int m, int n, int k, float alpha, const float *a[], int lda, const float *b[],
                          int ldb, float beta, float *c[], int ldc, int count) {
    TORCH_CUDABLAS_CHECK(cublasSgemmBatched(at::cuda::getCurrentCUDABlasHandle(), operation(ta), operation(tb), m, n, k,
                                            &alpha, a, leading(ta, m, k, lda), b, leading(tb, k, n, ldb), &beta, c,
                                            leading('n', m, n, ldc), count));
}

inline void sgemv(char ta, int m, int n, float alpha, const float *a, int lda, const float *x, int incx, float beta,
                  float *y, int incy) {
    TORCH_CUDABLAS_CHECK(cublasSgemv(at::cuda::getCurrentCUDABlasHandle(), operation(ta), m, n, &alpha, a,
                                     leading('n', m, n, lda), x, incx, &beta, y, incy));
}
}
