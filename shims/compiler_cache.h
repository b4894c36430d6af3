/* A compiler cache leaves its direct mode for a header that mentions __TIME__. See compiler_cache.sh. */
#ifndef __ASSEMBLER__
#ident "cudaenv @TOOLCHAIN@"
#endif
