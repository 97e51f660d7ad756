#include "frontends/http/console_files.h"

bool rj_console_file(rj_str path, rj_str *content, const char **content_type)
{
    if (rj_str_equal(path, RJ_STR("/")))
        path = RJ_STR("/index.html");
    for (const struct rj_console_entry *entry = rj_console_entries; entry->path; entry++) {
        if (rj_str_equal(path, rj_str_of(entry->path))) {
            *content = (rj_str){(const char *)entry->bytes, entry->size_bytes};
            *content_type = entry->content_type;
            return true;
        }
    }
    return false;
}
