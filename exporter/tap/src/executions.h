// Counts executions. A backend reports each request of one and then the batch, on one thread.
#pragma once

#include "triton.h"

struct timestamps {
  uint64_t started, compute_started, compute_ended, ended;
};

void on_request_report(Instance *handle, Request *request, bool success, struct timestamps times);
void on_batch_report(Instance *handle, uint64_t reported_size, struct timestamps times);
