#include "cli/store.h"

#include <stdlib.h>

#include "cli/output.h"
#include "common/properties.h"
#include "common/settings.h"

const struct rj_cli_flag rj_cli_config_flag = {"config", 'c', "FILE",
                                               "Take the store's paths from this broker.conf"};

const struct rj_cli_command rj_cli_store = {
    .name = "store",
    .summary = "Check, read, repair and copy a store on disk",
    .children =
        (const struct rj_cli_command *const[]){&rj_cli_store_check, &rj_cli_store_dump,
                                               &rj_cli_store_stat, &rj_cli_store_repair,
                                               &rj_cli_store_expand, &rj_cli_store_backup, NULL},
    .description =
        "Name the store by its directory, or by -c broker.conf, which also finds a log\n"
        "that storePathCommitLog has moved. Only repair and expand change the store and\n"
        "need its broker stopped.\n",
    .examples = "  ramjet store stat ~/store\n"
                "  ramjet store check -c /etc/ramjet/broker.conf\n",
};

/* The other keys are the broker's business: a store knows its own sizes. */
static rj_status take_paths(const struct rj_properties *properties, rj_buf *directory,
                            rj_store_conf *conf, rj_error *err)
{
    const struct rj_option *log = rj_options_find(&rj_store_options, RJ_STR("storePathCommitLog"));
    rj_str root = RJ_NO_STR;
    for (size_t i = 0; i < properties->count; i++) {
        const struct rj_property *property = &properties->items[i];
        if (rj_str_equal(property->key, RJ_STR("storePathRootDir")))
            root = rj_str_trim(property->value);
        else if (rj_str_equal(property->key, rj_str_of(log->key)))
            RJ_TRY(rj_option_set(log, conf, property->value, err));
    }
    const char *home = getenv("HOME");
    if (root.size > 0)
        rj_buf_add_str(directory, root);
    else if (home && *home)
        rj_buf_printf(directory, "%s/store", home);
    else
        return rj_error_set(err, RJ_EINVAL, "neither storePathRootDir nor HOME is set");
    rj_buf_add(directory, "", 1);
    return directory->failed ? rj_error_nomem(err) : RJ_OK;
}

static rj_status read_config(const char *path, rj_buf *directory, rj_store_conf *conf,
                             rj_error *err)
{
    rj_fs fs = {&rj_posix_fs_ops};
    rj_buf text = {0};
    struct rj_properties properties = {0};
    rj_status rc = rj_fs_load(&fs, path, RJ_SETTINGS_MAX_BYTES, &text, err);
    if (rc == RJ_OK) {
        rc = rj_properties_parse(rj_buf_str(&text), &properties, err);
        if (rc == RJ_OK)
            rc = take_paths(&properties, directory, conf, err);
        if (rc != RJ_OK)
            rj_error_prefix(err, "%s", path);
    }
    rj_properties_free(&properties);
    rj_buf_free(&text);
    return rc;
}

enum rj_exit rj_cli_with_store(const struct rj_cli_call *call, int own_operands,
                               rj_cli_store_work *work)
{
    const char *config = rj_cli_value(call, &rj_cli_config_flag);
    int wanted = own_operands + (config ? 0 : 1);
    if (call->operand_count > wanted)
        return rj_cli_misuse(call, "name the store by its directory or by -c, not both");
    if (call->operand_count < wanted)
        return rj_cli_misuse(call, "it takes %s, or -c broker.conf in place of STORE",
                             call->command->operands);
    rj_error err;
    rj_store_conf *conf;
    rj_buf directory = {0};
    rj_status rc = rj_store_conf_new(&conf, &err);
    if (rc == RJ_OK && config)
        rc = read_config(config, &directory, conf, &err);
    struct rj_tool tool = {.directory = config ? directory.data : call->operands[0],
                           .conf = conf,
                           .progress = rj_progress_show};
    enum rj_exit status = rc == RJ_OK ? work(call, &tool) : rj_cli_fail(call, &err);
    rj_buf_free(&directory);
    rj_store_conf_free(conf);
    return status;
}
