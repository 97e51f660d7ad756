/* The input as a broker.conf, and as a remote update. */
#include <stdio.h>
#include <sys/mman.h>
#include <unistd.h>

#include "frontends/native/settings.h"
#include "tests/fuzz/fuzz.h"

static const rj_logger silent = {0};

/* With bindAddress given, no name is looked up, so nothing reaches the network. */
static rj_status load(struct rj_broker_settings *settings, rj_str text, rj_error *err)
{
    int fd = memfd_create("broker.conf", 0);
    RJ_ASSERT(write(fd, text.data, text.size) == (ssize_t)text.size);
    char path[32];
    snprintf(path, sizeof path, "/proc/self/fd/%d", fd);
    char *argv[] = {"broker", "--bindAddress=127.0.0.1", "-c", path};
    bool run;
    rj_status rc = rj_broker_settings_load(settings, text.data ? 4 : 2, argv, &silent, &run, err);
    close(fd);
    RJ_ASSERT(run == (rc == RJ_OK));
    return rc;
}

/* What is printed loads again, and means the same. */
static void check_file(rj_str text)
{
    struct rj_broker_settings first, second;
    rj_error err;
    if (load(&first, text, &err) != RJ_OK) {
        RJ_ASSERT(strstr(err.text, ": line "));
        return;
    }
    rj_buf printed = {0}, again = {0};
    rj_broker_settings_print(&first, &printed);
    RJ_ASSERT(printed.data);
    RJ_ASSERT(load(&second, rj_buf_str(&printed), &err) == RJ_OK);
    rj_broker_settings_print(&second, &again);
    RJ_ASSERT(rj_str_equal(rj_buf_str(&printed), rj_buf_str(&again)));
    rj_broker_settings_free(&first);
    rj_broker_settings_free(&second);
    rj_buf_free(&printed);
    rj_buf_free(&again);
}

static bool is_live(rj_str line)
{
    const struct rj_option_table *tables[] = {&rj_native_options, &rj_core_options,
                                              &rj_store_options};
    rj_str key;
    rj_str_split(&line, RJ_STR("="), &key);
    for (size_t i = 0; i < RJ_COUNT(tables); i++) {
        const struct rj_option *option = rj_options_find(tables[i], key);
        if (option)
            return option->live;
    }
    return false;
}

/* A refused update changes nothing, and an accepted one only live settings. */
static void check_update(rj_str text)
{
    struct rj_broker_settings settings;
    RJ_ASSERT(load(&settings, RJ_NO_STR, NULL) == RJ_OK);
    rj_buf before = {0}, after = {0};
    rj_broker_settings_print(&settings, &before);
    bool accepted = rj_broker_settings_update(&settings, text, NULL) == RJ_OK;
    rj_broker_settings_print(&settings, &after);
    rj_str old_lines = rj_buf_str(&before), new_lines = rj_buf_str(&after), was, is;
    while (rj_str_split(&old_lines, RJ_STR("\n"), &was)) {
        RJ_ASSERT(rj_str_split(&new_lines, RJ_STR("\n"), &is));
        RJ_ASSERT(rj_str_equal(was, is) || (accepted && is_live(was)));
    }
    rj_broker_settings_free(&settings);
    rj_buf_free(&before);
    rj_buf_free(&after);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    check_file((rj_str){(const char *)data, size});
    check_update((rj_str){(const char *)data, size});
    return 0;
}
