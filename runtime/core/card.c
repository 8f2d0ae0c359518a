#include "core/card.h"

static _Atomic int32_t local_rank;
static _Atomic mw_device own_card; /* MW_CPU until it is chosen */

void mw_set_local_rank(int32_t index) {
  local_rank = index;
}

void mw_choose_own_card(int32_t count) {
  if (own_card == MW_CPU)
    own_card = MW_CUDA + local_rank % count;
}

mw_device mw_own_card(void) {
  return own_card == MW_CPU ? MW_CUDA : own_card;
}
