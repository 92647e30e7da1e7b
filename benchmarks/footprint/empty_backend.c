// A Triton backend that answers at once with no outputs. The Python backend needs a process for
// each instance; with this one, real Triton holds a thousand models on a small machine.
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <time.h>

enum { LOG_INFO = 0, RESPONSE_FINAL = 1, RELEASE_ALL = 1 };

void *TRITONBACKEND_ModelConfig(void *model, uint32_t version, void **config);
void *TRITONSERVER_MessageDelete(void *message);
void *TRITONSERVER_LogMessage(int level, const char *file, int line, const char *text);
void *TRITONBACKEND_ModelSetState(void *model, void *state);
void *TRITONBACKEND_ModelInstanceName(void *instance, const char **name);
void *TRITONBACKEND_ModelInstanceSetState(void *instance, void *state);
void *TRITONBACKEND_RequestInputByIndex(void *request, uint32_t index, void **input);
void *TRITONBACKEND_InputProperties(void *input, const char **name, int *type,
                                    const int64_t **shape, uint32_t *dims, uint64_t *bytes,
                                    uint32_t *buffers);
void *TRITONBACKEND_ResponseNew(void **response, void *request);
void *TRITONBACKEND_ResponseSend(void *response, uint32_t flags, void *error);
void *TRITONBACKEND_RequestRelease(void *request, uint32_t flags);
void *TRITONBACKEND_ModelInstanceReportStatistics(void *instance, void *request, bool success,
                                                  uint64_t, uint64_t, uint64_t, uint64_t);
void *TRITONBACKEND_ModelInstanceReportBatchStatistics(void *instance, uint64_t rows, uint64_t,
                                                       uint64_t, uint64_t, uint64_t);

static int state;

static uint64_t now(void) {
  struct timespec time;
  clock_gettime(CLOCK_MONOTONIC, &time);
  return time.tv_sec * 1000000000ull + time.tv_nsec;
}

// The calls that real backends make, and by which the tap follows loads and unloads.
void *TRITONBACKEND_ModelInitialize(void *model) {
  void *config;
  TRITONBACKEND_ModelConfig(model, 1, &config);
  TRITONSERVER_MessageDelete(config);
  return TRITONBACKEND_ModelSetState(model, &state);
}

void *TRITONBACKEND_ModelFinalize(void *model) {
  (void)model;
  return TRITONSERVER_LogMessage(LOG_INFO, __FILE__, __LINE__,
                                 "TRITONBACKEND_ModelFinalize: delete model state");
}

void *TRITONBACKEND_ModelInstanceInitialize(void *instance) {
  const char *name;
  TRITONBACKEND_ModelInstanceName(instance, &name);
  return TRITONBACKEND_ModelInstanceSetState(instance, &state);
}

void *TRITONBACKEND_ModelInstanceExecute(void *instance, void **requests, uint32_t count) {
  uint64_t start = now(), rows = 0;
  for (uint32_t i = 0; i < count; i++) {
    void *input, *response;
    const int64_t *shape;
    TRITONBACKEND_RequestInputByIndex(requests[i], 0, &input);
    TRITONBACKEND_InputProperties(input, NULL, NULL, &shape, NULL, NULL, NULL);
    rows += shape[0];
    TRITONBACKEND_ResponseNew(&response, requests[i]);
    TRITONBACKEND_ResponseSend(response, RESPONSE_FINAL, NULL);
  }
  uint64_t end = now();
  for (uint32_t i = 0; i < count; i++) {
    TRITONBACKEND_ModelInstanceReportStatistics(instance, requests[i], true, start, start, end, end);
    TRITONBACKEND_RequestRelease(requests[i], RELEASE_ALL);
  }
  return TRITONBACKEND_ModelInstanceReportBatchStatistics(instance, rows, start, start, end, end);
}
