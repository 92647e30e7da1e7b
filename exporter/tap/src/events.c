#include "events.h"

#include <stdio.h>

#include "clock.h"
#include "file.h"

static uint64_t startup_events, later_events;

void write_event(struct event event) {
  bool at_startup = !get(&file->header.server_ready) && startup_events < STARTUP_EVENTS;
  struct event_record *record = at_startup ? &file->startup_events[startup_events]
                                           : &file->later_events[later_events % LATER_EVENTS];
  if (!file_reserve(record, sizeof *record)) return;
  *record = (struct event_record){event.at ? event.at : now(), event.step, event.version, ""};
  snprintf(record->text, sizeof record->text, "%.*s%c%.*s%c%s", NAME_BYTES - 1, event.model, 0,
           NAME_BYTES - 1, event.instance ? event.instance : "", 0,
           event.detail ? event.detail : "");
  if (at_startup) publish(&file->header.startup_events, ++startup_events);
  else publish(&file->header.later_events, ++later_events);
}
