/* Setting up OpenBLAS. */
#ifndef MW_CORE_BLAS_H
#define MW_CORE_BLAS_H

/* Our pool splits the work: two pools would fight for the cores, and results would depend on the thread count. */
void mw_blas_use_one_thread(void);

#endif
