// The steps of loads. The caller holds `models_lock`.
#pragma once

#include "layout.h"

struct event {
  enum step step;
  uint64_t at;  // 0 for now
  const char *model;
  int64_t version;
  const char *instance, *detail;  // may be NULL
};

void write_event(struct event event);
