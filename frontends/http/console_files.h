/* The console's pages, compiled into the program. */
#ifndef RJ_HTTP_CONSOLE_FILES_H
#define RJ_HTTP_CONSOLE_FILES_H

#include "common/str.h"

/* Finds the file at a URL's path; "/" is index.html. The results are static. Any thread. */
bool rj_console_file(rj_str path, rj_str *content, const char **content_type);

/* The table that scripts/embed-console writes. An entry with no path ends it. */
struct rj_console_entry {
    const char *path;
    const char *content_type;
    const unsigned char *bytes;
    size_t size_bytes;
};

extern const struct rj_console_entry rj_console_entries[];

#endif
